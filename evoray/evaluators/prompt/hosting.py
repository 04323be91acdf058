"""The embedded task models of a run. Each actor hosts one `TaskModels`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import torch
import transformers

from evoray.backends.chat import Reply, Request
from evoray.data.dataset import Dataset, Row
from evoray.evaluators.prompt.prompter import Prompter
from evoray.models import hub
from evoray.models.embedded import EmbeddedModel
from evoray.models.precision import Settled, needs_fp32
from evoray.models.tokens import Codec, share_prefix
from evoray.prompts.genome import ChatPrompt, chat_prompt_of
from evoray.runtime.location import located
from evoray.spec.text import TaskSpec

PROBE_ROWS, PROBE_LABELS = 8, 8
"""How much it takes to measure the error of bf16."""


class TaskModels:
    def __init__(self, spec: TaskSpec, data: Dataset, loads: bool = True) -> None:
        """A run that answers only with fine-tuned copies need not load the models themselves."""
        self.spec = spec
        self.names = {role: model.name for role, model in spec.task_models().items() if model.embedded}
        self.revisions = {role: hub.revision(located(name)) for role, name in self.names.items()}
        # A pipeline renders its own prompts.
        roles = self.names if spec.scoring else ()
        self.prompters = {role: Prompter(spec.in_role(role), data, spec.scores_every_label(data)) for role in roles}
        self.models = {role: self._task_model(role, data) for role in self.names if loads}

    def load(self, name: str, codec: Codec | None = None) -> EmbeddedModel:
        """Written answers have no close calls to settle, so a model that is to answer as in fp32 is loaded so."""
        precision = (
            "fp32" if self.spec.scoring and needs_fp32(located(name), self.spec.precision) else self.spec.precision
        )
        return EmbeddedModel(name, precision, self.spec.scoring != "labels", self.spec.fast_paths, codec)

    def _task_model(self, role: str, data: Dataset) -> EmbeddedModel:
        if not self.spec.scoring:
            return self.load(self.names[role])
        name, prompter = self.names[role], self.prompters[role]
        if not (self.spec.scoring == "labels" and needs_fp32(located(name), self.spec.precision)):
            return self.load(name, prompter.codec)
        model = Settled(name, self.spec.fast_paths, prompter.codec)
        rows = next(filter(None, data.splits.values()))[:PROBE_ROWS]
        prompts, _ = prompter.prompts(chat_prompt_of(self.spec.starts()[0]), rows)
        model.measure_margin(share_prefix(prompts), list(map(prompter.codec.answer, data.labels[:PROBE_LABELS])))
        return model

    def margins(self) -> dict[str, float]:
        """For each role that settles close calls in fp32, the difference in log-probability that counts as close."""
        return {role: model.margin for role, model in self.models.items() if isinstance(model, Settled)}

    def identities(self) -> dict[str, object]:
        """For each role, all that decides a reply beside the request. The cache that runs share is keyed by it."""
        libraries, spec = [str(torch.__version__), transformers.__version__], self.spec
        shared: list[object] = [libraries, hub.device().type, str(hub.dtype(spec.precision)), spec.precision]
        shared += [spec.fast_paths, spec.scoring]
        asking = {role: [each.max_tokens, each.every_label] for role, each in self.prompters.items()}
        return {role: [shared, self.revisions[role], asking.get(role)] for role in self.models}

    def answer(
        self, role: str, prompt: ChatPrompt, rows: Sequence[Row], most_tokens: int, words: Mapping[str, str]
    ) -> list[Reply]:
        return self.prompters[role].answer(self.models[role], prompt, rows, most_tokens, words)

    def answer_in_fp32(
        self, role: str, prompt: ChatPrompt, rows: Sequence[Row], most_tokens: int, words: Mapping[str, str]
    ) -> list[Reply]:
        return self.prompters[role].answer(cast(Settled, self.models[role]).exact, prompt, rows, most_tokens, words)

    def complete(self, role: str, requests: Sequence[Request]) -> list[Reply]:
        """Answer a pipeline's calls."""
        began, replies = time.perf_counter(), self.models[role].complete(requests)
        return [replace(each, seconds=round((time.perf_counter() - began) / len(replies), 5)) for each in replies]
