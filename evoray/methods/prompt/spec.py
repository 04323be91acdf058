"""The spec of the `prompt` recipe."""

from typing import Literal

from evoray.prompts.search import PromptSearch


class PromptSpec(PromptSearch):
    method: Literal["prompt"] = "prompt"
