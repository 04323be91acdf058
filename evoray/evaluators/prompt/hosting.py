"""The embedded task models of a run. Each actor hosts one `TaskModels`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
import transformers

from evoray.backends.chat import Reply, Request
from evoray.data.dataset import Dataset, Row
from evoray.evaluators.prompt.prompter import Prompter
from evoray.models import hub
from evoray.models.embedded import EmbeddedModel
from evoray.prompts.genome import ChatPrompt
from evoray.runtime.location import located
from evoray.spec.text import TaskSpec


class TaskModels:
    def __init__(self, spec: TaskSpec, data: Dataset, loads: bool = True) -> None:
        """A run that answers only with fine-tuned copies need not load the models themselves."""
        self.spec = spec
        self.names = {role: model.name for role, model in spec.task_models().items() if model.embedded}
        self.revisions = {role: hub.revision(located(name)) for role, name in self.names.items()}
        self.models = {role: self.load(name) for role, name in self.names.items() if loads}
        # A pipeline renders its own prompts.
        roles = self.names if spec.scoring else ()
        self.prompters = {role: Prompter(spec.in_role(role), data, spec.scores_every_label(data)) for role in roles}

    def load(self, name: str) -> EmbeddedModel:
        return EmbeddedModel(name, self.spec.precision, self.spec.scoring != "labels", self.spec.fast_paths)

    def identities(self) -> dict[str, object]:
        """For each role, all that decides a reply beside the request. The cache that runs share is keyed by it."""
        libraries, spec = [str(torch.__version__), transformers.__version__], self.spec
        shared = [libraries, hub.device().type, str(hub.dtype(spec.precision)), spec.fast_paths, spec.scoring]
        asking = {role: [each.max_tokens, each.every_label] for role, each in self.prompters.items()}
        return {role: [shared, self.revisions[role], asking.get(role)] for role in self.models}

    def answer(
        self, role: str, prompt: ChatPrompt, rows: Sequence[Row], most_tokens: int, words: Mapping[str, str]
    ) -> list[Reply]:
        return self.prompters[role].answer(self.models[role], prompt, rows, most_tokens, words)

    def complete(self, role: str, requests: Sequence[Request]) -> list[Reply]:
        """Answer a pipeline's calls."""
        began, replies = time.perf_counter(), self.models[role].complete(requests)
        return [replace(each, seconds=round((time.perf_counter() - began) / len(replies), 5)) for each in replies]
