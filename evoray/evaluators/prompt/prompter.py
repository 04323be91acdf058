"""An embedded model's answers to an instruction and rows."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from jinja2 import TemplateError

from evoray.backends.chat import TOO_LONG, Reply, Request
from evoray.backends.limits import EMBEDDED_MOST, is_unfinished, step_above
from evoray.data.cells import RETRIEVED
from evoray.data.dataset import Dataset, Row
from evoray.errors import InputError
from evoray.matching import Matcher
from evoray.models import hub
from evoray.models.embedded import EmbeddedModel
from evoray.models.tokens import Codec, Prompt, Tokens, share_prefix
from evoray.prompts.genome import ChatPrompt, chat_prompt_of
from evoray.prompts.task import answer_tokens, match_of
from evoray.spec.text import TaskSpec

LEAST_INPUT = 32
"""An instruction has to leave this many tokens for the row."""
OVERFLOW = Reply(failure="the model overflowed")


class Prompter:
    """Prompts that fit the model. The instruction is never cut, and a row that is cut is counted."""

    def __init__(self, spec: TaskSpec, data: Dataset, every_label: bool = False) -> None:
        """With `every_label`, label scoring gives the log-probabilities of all labels, and not just the likeliest."""
        self.every_label = every_label
        self.codec, self.data, self.scoring = Codec(spec.model.name), data, spec.scoring
        self.max_tokens = spec.model.max_tokens or min(answer_tokens(spec, data), self.codec.context // 2)
        self.room, self.matcher = self.codec.room(self.max_tokens), Matcher(match_of(spec, data), data)
        self.most_tokens = spec.model.max_tokens or EMBEDDED_MOST

    def size(self, prompt: ChatPrompt) -> int:
        """The fewest tokens that a prompt with this instruction needs."""
        return len(self._tokens(prompt, dict.fromkeys(self.data.inputs, " "))) + LEAST_INPUT

    def prompts(self, prompt: ChatPrompt, rows: Sequence[Row]) -> tuple[list[Tokens], list[bool]]:
        """Each row's tokens, and whether it was shortened to fit."""
        prompts, shortened = [], []
        for row in rows:
            tokens = self._tokens(prompt, row)
            shortened.append(len(tokens) > self.room)
            while len(tokens) > self.room:
                _, column = max((len(row[name]), name) for name in (*self.data.inputs, RETRIEVED) if name in row)
                keep = int(len(row[column]) * self.room / len(tokens)) - 4
                row = {**row, column: row[column][: max(0, keep)]}
                tokens = self._tokens(prompt, row)
            prompts.append(tokens)
        return prompts, shortened

    def answer(
        self,
        model: EmbeddedModel,
        prompt: ChatPrompt,
        rows: Sequence[Row],
        most_tokens: int = EMBEDDED_MOST,
        words: Mapping[str, str] | None = None,
    ) -> list[Reply]:
        """A reply that needs more room than usual gets up to `most_tokens`. Label scoring scores `words`, by label."""
        if self.size(prompt) > self.room:
            return [Reply(failure=TOO_LONG)] * len(rows)
        began = time.perf_counter()
        sequences, shortened = self.prompts(prompt, rows)
        prompts = share_prefix(sequences)
        if self.scoring != "labels":
            replies = self._written(model, prompts, rows, min(most_tokens, self.most_tokens))
        else:
            replies = self.chosen(model, prompts, words or {label: label for label in self.data.labels})
        seconds = round((time.perf_counter() - began) / len(rows), 5)
        return [replace(each, shortened=cut, seconds=seconds) for each, cut in zip(replies, shortened, strict=True)]

    def chosen(self, model: EmbeddedModel, prompts: Sequence[Prompt], words: Mapping[str, str]) -> list[Reply]:
        """Each reply is the label whose word is likeliest."""
        labels, answers = list(words), [self.codec.answer(word) for word in words.values()]
        scores, replies = (model.likelihoods if self.every_label else model.upper_bounds)(prompts, answers), []
        for prompt, row in zip(prompts, scores, strict=True):
            choice = max(range(len(row)), key=row.__getitem__)
            logprobs = {label: round(value, 4) for label, value in zip(labels, row, strict=True) if self.every_label}
            reply = Reply(labels[choice], False, None, len(prompt.tokens), len(answers[choice]), logprobs=logprobs)
            replies.append(reply if all(map(math.isfinite, row)) else OVERFLOW)
        return replies

    def _written(self, model: EmbeddedModel, prompts: Sequence[Prompt], rows: Sequence[Row], most: int) -> list[Reply]:
        """A reply that is cut off before its answer is written again with more room, as far as the context allows."""
        replies, limits = [Reply()] * len(rows), dict.fromkeys(range(len(rows)), self.max_tokens)
        while limits:
            written = model.generate([prompts[place] for place in limits], [Request((), n) for n in limits.values()])
            tried, limits = limits, {}
            for (place, limit), reply in zip(tried.items(), written, strict=True):
                replies[place] = reply
                room = self.codec.context - (0 if self.codec.seq2seq else len(prompts[place].tokens))
                longer = step_above(limit, min(most, room))
                if longer > limit and is_unfinished(reply, partial(self.matcher.has_answer, rows[place])):
                    limits[place] = longer
        return replies

    def _tokens(self, prompt: ChatPrompt, row: Row) -> Tokens:
        return self.codec.prompt(Request.of(prompt.chat(row, self.data), self.max_tokens))


def fetch_task_model(spec: TaskSpec, data: Dataset) -> int:
    """Fetch the task's model, check that it can do the job, and return the limit that its replies begin with."""
    hub.fetch(spec.model.name, "model.name")
    prompter = Prompter(spec, data)
    for number, start in enumerate(spec.starts(), start=1):
        try:
            size = prompter.size(chat_prompt_of(start))
        except TemplateError as error:
            raise InputError(f"messages: the chat template of {spec.model.name} refuses them: {error}") from None
        if size > prompter.room:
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
    return prompter.max_tokens
