"""Print docs/reference.md: every key of the spec, with its values, its default and its docstring."""

import ast
import inspect
import json
import typing
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from pydantic import BaseModel

from evoray.engine.specs import definition_of
from evoray.methods import DEFAULT_METHOD, METHODS
from evoray.spec.common import Data, Spec
from evoray.spec.language_model import Model, SampledModel
from evoray.spec.text import CallCaps
from evoray.spec.weights import PretrainSpec, TrainSpec

OPENING = f"""# Reference

<!-- `make reference` writes this page from the spec's fields and their docstrings. -->

Every key of a [spec](how-to/write-a-spec.md). The defaults are those of a bare spec, and a recipe sets some of its own,
which `evoray recipes NAME` prints. Where a default is empty, the key is unset or evoray infers it. `method` is one of
{", ".join(f"`{name}`" for name in METHODS)}, and by default `{DEFAULT_METHOD}`.
"""
ROLES = """`model` is the model whose prompt evolves, `operator` writes new prompts, and `judge` rates answers for
`rubrics`. Each takes the keys below, as in `operator.base_url`. An operator without a name is the task's endpoint, or
else an embedded model, and a judge without a name is the operator. [Models](models.md) explains the three ways to
reach one, and [budgets](budget.md) the caps."""


class Row(NamedTuple):
    key: str
    default: str
    meaning: str


def docstring(section: type[BaseModel], name: str) -> str:
    """The text below a field, in the class that has it or in the nearest base that documents it."""
    for owner in (each for each in section.__mro__ if each.__module__.startswith("evoray")):
        for field, text in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
            if isinstance(field, ast.AnnAssign) and field.target.id == name and isinstance(text, ast.Expr):
                return " ".join(text.value.value.split())
    return ""


def choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in choices(part)]


def rows(section: type[BaseModel], prefix: str = "", inherited: str = "") -> Iterator[Row]:
    """A key without a docstring has that of its section, or of the common key with the same name."""
    for name, field in section.model_fields.items():
        meaning, kind = docstring(section, name) or inherited or docstring(Spec, name), field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            if not issubclass(kind, Model):
                yield from rows(kind, f"{prefix}{name}.", meaning)
        elif name != "method":
            if not meaning:
                raise ValueError(f"{section.__name__}.{name} needs a docstring.")
            if len(words := choices(kind)) > 1:
                meaning += f" Values: {', '.join(f'`{word}`' for word in words)}."
            yield Row(prefix + name, "required" if field.is_required() else shown(field.default), meaning)


def shown(default: Any) -> str:
    return "" if default in (None, [], {}) else f"`{json.dumps(default)}`".replace('"', "")


def table(title: str, own: list[Row], opening: str = "") -> str:
    """Neighbouring keys with the same meaning share a row."""
    lines = [f"## {title}", "", *([opening, ""] if opening else []), "| Key | Default | Meaning |", "|---|---|---|"]
    for meaning, group in groupby(own, key=lambda row: row.meaning):
        keys, defaults, _ = zip(*group, strict=True)
        lines.append(f"| `{'`, `'.join(keys)}` | {', '.join(filter(None, defaults))} | {meaning} |")
    return "\n".join([*lines, ""])


def page() -> str:
    common, data = list(rows(Spec)), list(rows(Data, "data."))
    caps = [row for row in rows(CallCaps, "budget.", docstring(Spec, "budget")) if row not in common]
    parts = [OPENING, table("Common keys", common), table("Data", data, "[How data is read](data.md) has the rules.")]
    parts.append(table("Language models", [*rows(SampledModel, "ROLE."), *caps], ROLES))
    kinds = {name: definition_of(name).spec for name in METHODS} | {"train": TrainSpec, "pretrain": PretrainSpec}
    for name, kind in kinds.items():
        shared = {"method": "[common keys](#common-keys)", "data": "[data](#data)"}
        shared["operator"] = "[language models](#language-models)"
        also = ", ".join(link for key, link in shared.items() if key in kind.model_fields)
        known, opening = data + (common + caps if name in METHODS else []), also and f"See also: {also}."
        parts.append(table(f"`{name}`", [row for row in rows(kind) if row not in known], opening))
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
