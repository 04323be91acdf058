"""The value types of spec keys, and the base class of spec sections."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Word = Annotated[Text, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
Precision = Literal["auto", "fp32", "bf16"]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def local_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on `~typo`)


def absolute_if_local(name: str) -> str:
    """Actors and a later `resume` have working directories of their own."""
    path = local_path(name)
    return str(path.absolute()) if path.exists() else name


def _not_the_key_itself(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
        raise ValueError("expected the name of an environment variable, such as OPENAI_API_KEY, and not a key")
    return name


def path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Location = Annotated[Text, BeforeValidator(path_as_text), AfterValidator(absolute_if_local)]
Variable = Annotated[Text, AfterValidator(_not_the_key_itself)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)
    REPLACED_WHOLE: ClassVar[tuple[str, ...]] = ()
    """The names of the maps that an override replaces, unless it names one of their entries with a dot."""

    @classmethod
    def spelled_out(cls, value: str, place: tuple[str, ...]) -> dict[str, Any]:
        """Expand a shorthand string at this place into its section, so that further keys can add to it."""
        return {}


def check_distinct(section: Section, *keys: str) -> None:
    for key in keys:
        if len(set(getattr(section, key))) < len(getattr(section, key)):
            raise ValueError(f"{key} has the same entry twice")
