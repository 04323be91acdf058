"""The one scorer and operator of all methods in the comparison. What they have answered is kept on disk."""

from itertools import groupby
from pathlib import Path

import bench
import numpy as np

from evoray.data.dataset import Dataset, Row
from evoray.endpoints.chat import TOO_LONG, Reply, Request
from evoray.engine.specs import read_spec
from evoray.models.embedded import EmbeddedModel
from evoray.prompts.instruction import Instruction
from evoray.prompts.prompter import Prompter
from evoray.search.interfaces import digest
from evoray.storage.journal import Journal

OPERATOR_TOKENS = 128


class Models:
    def __init__(self, folder: Path) -> None:
        self.journal = Journal(folder / "answers.sqlite")
        self.cut_off: list[bool] = []
        self.task, self.operator = EmbeddedModel(bench.MODEL, "auto"), EmbeddedModel(bench.OPERATOR, "auto", True)

    def write(self, prompts: list[tuple[str, int]]) -> list[str]:
        """For pairs of a prompt and a seed, with the operator's usual sampling."""
        new = {digest(*pair): Request((pair[0],), OPERATOR_TOKENS, 1.0, pair[1]) for pair in prompts}
        new = {key: request for key, request in new.items() if not self.journal.reply(key)}
        self.journal.add_calls("operator", dict(zip(new, self.operator.complete(list(new.values())), strict=True)))
        replies = [self.journal.reply(digest(*pair)) for pair in prompts]
        self.cut_off += [reply.cut_off for reply in replies]
        return [reply.text for reply in replies]


class Scorer:
    def __init__(self, models: Models, data: Dataset) -> None:
        spec = read_spec("prompt", {"data.path": "given", "model.name": bench.MODEL, "scoring": "labels"})
        self.models, self.data, self.prompter = models, data, Prompter(spec, data)

    def answer(self, instruction: Instruction, rows: list[Row]) -> list[Reply]:
        if self.prompter.size(instruction) > self.prompter.room:
            return [Reply(failure=TOO_LONG, input_tokens=self.prompter.room)] * len(rows)
        journal, keys = self.models.journal, [digest(instruction.genome, row["text"]) for row in rows]
        if new := {key: row for key, row in zip(keys, rows, strict=True) if not journal.reply(key)}:
            replies, _ = self.prompter.answer(self.models.task, instruction, list(new.values()))
            journal.add_calls("model", dict(zip(new, replies, strict=True)))
        return list(map(journal.reply, keys))

    def labels(self, pairs: list[list[str]]) -> list[str]:
        """For pairs of a prompt and a row's text."""
        groups = groupby(pairs, key=lambda pair: pair[0])
        return [
            r.text for prompt, rows in groups for r in self.answer(Instruction(prompt), [{"text": t} for _, t in rows])
        ]

    def hits(self, instruction: Instruction, rows: list[Row]) -> np.ndarray:
        return np.array(
            [r.text == row["label"] for r, row in zip(self.answer(instruction, rows), rows, strict=True)], int
        )

    def point(self, instruction: Instruction, split: str) -> tuple[float, float]:
        """Its accuracy, and its tokens a row."""
        rows = self.data.splits[split]
        tokens = [reply.input_tokens + reply.output_tokens for reply in self.answer(instruction, rows)]
        return self.hits(instruction, rows).mean(), np.mean(tokens)
