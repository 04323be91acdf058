"""Print docs/reference.md: every key of the spec, with its values, its default and its docstring."""

import ast
import inspect
import json
import typing
from collections import defaultdict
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

Every key of a [spec](how-to/write-a-spec.md). Recipes override some of these defaults, and `evoray recipes NAME` shows
which. An empty default means that the key is unset or inferred. `method` is one of
{", ".join(f"`{name}`" for name in METHODS)}, and defaults to `{DEFAULT_METHOD}`.
"""
ROLES = """`ROLE` is `model` (the task model), `operator` (which writes new prompts) or `judge` (which rates answers for
`rubrics`). A model is [an endpoint](how-to/use-an-endpoint.md), [served by evoray](how-to/run-on-one-gpu.md) or
[embedded](how-to/use-a-local-model.md)."""
FIRST = ("prompt", "auto", "text", "instoptima", "mopo", "weights")
"""A key that several methods share is described under the first of them, so the most used methods lead."""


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


def see_also(kind: type[BaseModel], repeated: dict[str, list[str]]) -> str:
    """Where a method's other keys are described."""
    shared = {"method": "[common keys](#common-keys)", "data": "[data](#data)"}
    shared["operator"] = "[language models](#language-models)"
    links = [link for key, link in shared.items() if key in kind.model_fields]
    sentences = [f"See also: {', '.join(links)}."] if links else []
    for title, keys in repeated.items():
        anchor = title.strip("`").lower().replace(" ", "-")
        sentences.append(f"As in [{title}](#{anchor}): `{'`, `'.join(keys)}`.")
    return "\n".join(sentences)


def page() -> str:
    common, data = list(rows(Spec)), list(rows(Data, "data."))
    caps = [row for row in rows(CallCaps, "budget.", docstring(Spec, "budget")) if row not in common]
    parts = [OPENING, table("Common keys", common)]
    parts.append(table("Data", data, "See [Use your own data](how-to/use-your-own-data.md)."))
    parts.append(table("Language models", [*rows(SampledModel, "ROLE."), *caps], ROLES))
    kinds = {name: definition_of(name).spec for name in (*FIRST, *METHODS)}
    described = dict.fromkeys(common, "Common keys")
    for name, kind in (kinds | {"train": TrainSpec, "pretrain": PretrainSpec}).items():
        known = data + common + caps if name in METHODS else data
        own, repeated = [], defaultdict(list)
        for row in (row for row in rows(kind) if row not in known):
            if row in described:
                repeated[described[row]].append(row.key)
            else:
                own.append(row)
        described |= dict.fromkeys(own, f"`{name}`")
        parts.append(table(f"`{name}`", own, see_also(kind, repeated)))
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
