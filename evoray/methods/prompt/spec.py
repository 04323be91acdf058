"""The spec of the `prompt` recipe."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import model_validator

from evoray.prompts.schemas import descriptions_in, with_descriptions
from evoray.prompts.search import PromptSearch
from evoray.spec.schemas import ResponseFormat, Tools


class PromptSpec(PromptSearch):
    method: Literal["prompt"] = "prompt"
    tools: Tools | None = None
    """OpenAI tool schemas or their file, whose descriptions evolve. At an endpoint, by default those of the rows."""
    response_format: ResponseFormat | None = None
    """OpenAI's `response_format` or its file, whose descriptions evolve."""

    def schemas(self) -> dict[str, Any]:
        return {key: given for key in ("tools", "response_format") if (given := getattr(self, key))}

    def request_fields(self, descriptions: Mapping[str, str]) -> dict[str, Any]:
        return with_descriptions(self.schemas(), descriptions)

    def own_starts(self) -> list[dict[str, Any]]:
        described = descriptions_in(self.schemas())
        return [each | ({"descriptions": described} if described else {}) for each in super().own_starts()]

    @model_validator(mode="after")
    def _can_send_schemas(self) -> Self:
        for key in self.schemas():
            if self.pipeline:
                raise ValueError(f"{key}: a pipeline builds its own requests. It can pass tools to `ask`")
            if any(model.embedded for model in self.task_models().values()):
                raise ValueError(f"{key} needs a model at an endpoint. Set model.base_url or model.serve")
            if any(key in model.extra_body for model in self.task_models().values()):
                raise ValueError(f"{key} is in model.extra_body too, which would replace it. Keep one")
            if len(self.instructions) > 1 or self.scoring == "labels" or self.calibrate or self.constrain:
                raise ValueError(f"{key} needs a single starting prompt, and scoring=generate")
        if self.tools and self.match not in (None, "json"):
            raise ValueError("tool calls are compared as JSON. Leave match out")
        return self
