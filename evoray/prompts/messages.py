"""The messages of a chat as a spec gives them, and the members that an earlier run hands on."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from evoray.prompts.genome import FORMS
from evoray.spec.fields import Section, local_path
from evoray.spec.reading import prompt_file


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty")
    return text


Verbatim = Annotated[str, AfterValidator(_not_blank)]
"""A text that is not blank, and keeps the spaces and line breaks around it."""
Name = Annotated[str, StringConstraints(pattern=r"^(system|developer|user|assistant)( \d+)?$")]


class Message(Section):
    role: Literal["system", "developer", "user", "assistant"]
    content: Verbatim
    evolve: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "file" not in values:
            return values
        if "content" in values:
            raise ValueError("expected either content or file")
        rest = {key: value for key, value in values.items() if key != "file"}
        return rest | {"content": prompt_file(local_path(str(values["file"])))}


def chat_genome(messages: Sequence[Message]) -> dict[str, Any]:
    """By default the system messages and the last user message evolve. The turns before it are the user's examples."""
    seen, texts, fixed = Counter[str](), {}, []
    last = max((place for place, each in enumerate(messages) if each.role == "user"), default=None)
    for place, each in enumerate(messages):
        seen[each.role] += 1
        texts[name := f"{each.role} {seen[each.role]}".removesuffix(" 1")] = each.content
        usual = each.role in ("system", "developer") or place == last
        if not (usual if each.evolve is None else each.evolve):
            fixed.append(name)
    return {"messages": texts, "fixed": fixed, "examples": []}


class Inherited(Section):
    """A genome that was read from a file, and so has to be checked."""

    definition: Verbatim | None = None
    messages: dict[Name, Verbatim] | None = None
    parts: dict[str, Verbatim] | None = None
    descriptions: dict[str, str] | None = None
    fixed: list[str] | None = None
    examples: list[dict[str, str]] = []
    task_model: str | None = None
    words: dict[str, Verbatim] | None = None
    calibrated: bool | None = Field(default=None, exclude=True)
    """Whether a member is calibrated is for the new run to say."""

    def genome(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(bool(getattr(self, form)) for form in FORMS) != 1:
            raise ValueError(f"expected one of {', '.join(FORMS)}")
        return self
