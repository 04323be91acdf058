"""The models that score an instruction. Each actor hosts one `Scorer`."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from evoray.data.dataset import Dataset, Row
from evoray.errors import InputError
from evoray.llm import hub
from evoray.llm.chat import TOO_LONG, Reply, Request
from evoray.llm.embedded import EmbeddedModel
from evoray.llm.tokens import Codec, Tokens, share_prefix
from evoray.prompts.finetune import finetune
from evoray.prompts.instruction import Instruction, render
from evoray.prompts.metrics import answer_tokens, judge
from evoray.prompts.perplexity import PseudoPerplexity
from evoray.search.interfaces import Score
from evoray.spec.prompts import PromptSpec

LEAST_INPUT = 32
"""An instruction has to leave this many tokens for the row."""
OVERFLOW = Reply(failure="the model overflowed")


class Prompter:
    """Prompts that fit the model. The instruction is never cut, and a row that is cut is counted."""

    def __init__(self, spec: PromptSpec, data: Dataset) -> None:
        self.codec, self.data = Codec(spec.model.name), data
        self.max_tokens = spec.model.max_tokens or min(answer_tokens(data), self.codec.context // 2)
        self.room = self.codec.room(self.max_tokens)

    def size(self, instruction: Instruction) -> int:
        """The tokens that an instruction needs at the least."""
        return len(self._tokens(instruction, dict.fromkeys(self.data.inputs, ""))) + LEAST_INPUT

    def prompts(self, instruction: Instruction, rows: Sequence[Row]) -> tuple[list[Tokens], int]:
        prompts, shortened = [], 0
        for row in rows:
            tokens = self._tokens(instruction, row)
            shortened += len(tokens) > self.room
            while len(tokens) > self.room:
                _, column = max((len(row[name]), name) for name in self.data.inputs)
                keep = int(len(row[column]) * self.room / len(tokens)) - 4
                row = {**row, column: row[column][: max(0, keep)]}
                tokens = self._tokens(instruction, row)
            prompts.append(tokens)
        return prompts, shortened

    def _tokens(self, instruction: Instruction, row: Row) -> Tokens:
        return self.codec.prompt(Request((render(instruction, row, self.data),), self.max_tokens))


class Scorer:
    def __init__(self, spec: PromptSpec, data: Dataset) -> None:
        self.spec, self.data = spec, data
        if not spec.model.base_url:
            self.prompter = Prompter(spec, data)
            self.base = EmbeddedModel(spec.model.name, spec.precision) if spec.finetune != "every" else None
        if "perplexity" in spec.objectives:
            self.perplexity = PseudoPerplexity(spec.perplexity.model, spec.precision)

    def score(self, instruction: Instruction, split: str, tuned: bool, keep: bool) -> tuple[Score, dict[str, bytes]]:
        """The score and, with `keep`, the fine-tuned model's files: an actor may share no disk with the driver."""
        if self.prompter.size(instruction) > self.prompter.room:
            return Score(error=TOO_LONG), {}
        if self.base and not tuned:
            return self._score(self.base, instruction, split, {}), {}
        codec, rows = self.prompter.codec, self.data.splits["train"]
        prompts, shortened = self.prompter.prompts(instruction, rows)
        answers = [codec.answer(row[self.data.target])[: self.prompter.max_tokens] for row in rows]
        pairs = list(zip(prompts, answers, strict=True))
        with TemporaryDirectory() as folder:
            # By way of the disk, so that the model that is scored is the very one that is kept.
            finetune(
                self.spec.model.name, pairs, self.spec.training, self.spec.precision, self.spec.seed
            ).save_pretrained(folder)
            codec.tokenizer.save_pretrained(folder)
            model = EmbeddedModel(folder, self.spec.precision)
            score = self._score(model, instruction, split, {"train input shortened to fit": shortened})
            return score, {path.name: path.read_bytes() for path in Path(folder).iterdir() if keep}

    def _score(self, model: EmbeddedModel, instruction: Instruction, split: str, caveats: dict[str, int]) -> Score:
        sequences, shortened = self.prompter.prompts(instruction, self.data.splits[split])
        prompts, labels = share_prefix(sequences), self.data.labels
        if self.spec.scoring == "labels":
            choices = model.likeliest(prompts, [model.codec.answer(label) for label in labels])
            replies = [Reply(labels[choice]) if math.isfinite(value) else OVERFLOW for choice, value in choices]
        else:
            replies = model.generate(prompts, [Request((), self.prompter.max_tokens)] * len(prompts))
        return judge(replies, self.data, split, caveats | {"input shortened to fit": shortened})


def prepare(spec: PromptSpec, data: Dataset) -> float:
    """Fetch and check the models that a `Scorer` loads, and estimate the bytes that it needs."""
    memory = 0.0
    if not spec.model.base_url:
        memory += hub.memory(hub.fetch(spec.model.name, "model.name"), spec.precision, spec.finetune != "none")
        _check_fit(Prompter(spec, data), spec)
    if "perplexity" in spec.objectives:
        memory += hub.memory(hub.fetch(spec.perplexity.model, "perplexity.model", masked=True), spec.precision)
    return memory


def _check_fit(prompter: Prompter, spec: PromptSpec) -> None:
    for number, text in enumerate(spec.instructions, start=1):
        if (size := prompter.size(Instruction(text))) > prompter.room:
            raise InputError(
                f"Instruction {number} needs {size} tokens with a short row, and {spec.model.name} takes "
                f"{prompter.room}. Shorten it, or choose a model with a longer context."
            )
    seen: dict[Tokens, str] = {}
    for label in prompter.data.labels:
        if (twin := seen.setdefault(prompter.codec.answer(label), label)) != label:
            raise InputError(
                f"{spec.model.name} cannot tell the labels {twin!r} and {label!r} apart: its vocabulary lacks their "
                "characters. Give them other words with data.labels."
            )
