"""The embedded task models of a `prompt` run. Each actor hosts one `TaskModels`."""

from collections.abc import Mapping, Sequence

from evoray.data.dataset import Dataset, Row
from evoray.endpoints.chat import Reply, Request
from evoray.methods.prompt.spec import PromptSpec
from evoray.models.embedded import EmbeddedModel
from evoray.prompts.genome import ChatPrompt
from evoray.prompts.parts import Replies
from evoray.prompts.prompter import Prompter


class TaskModels:
    def __init__(self, spec: PromptSpec, data: Dataset) -> None:
        embedded = {role: model for role, model in spec.task_models().items() if model.embedded}
        writes = spec.scoring != "labels"
        self.models = {
            role: EmbeddedModel(model.name, spec.precision, writes, spec.fast_paths) for role, model in embedded.items()
        }
        roles = () if spec.pipeline else embedded
        self.prompters = {role: Prompter(spec.in_role(role), data, spec.scores_every_label(data)) for role in roles}

    def answer(
        self, role: str, prompt: ChatPrompt, rows: Sequence[Row], most_tokens: int, words: Mapping[str, str]
    ) -> Replies:
        return self.prompters[role].answer(self.models[role], prompt, rows, most_tokens, words)

    def complete(self, role: str, requests: Sequence[Request]) -> list[Reply]:
        """Answer a pipeline's calls."""
        return self.models[role].complete(requests)
