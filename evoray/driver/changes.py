"""What may change in a spec when its run is resumed."""

from collections.abc import Mapping, Sequence
from typing import Any

from evoray.errors import InputError
from evoray.spec.prompt import PromptSpec
from evoray.spec.text import Model, TextSpec
from evoray.specfile import RunSpec, flat, merged, read_spec

REACH = [f"{role}.{key}" for role in ("model", "judge") for key in Model.model_fields if key != "name"]
MAY_CHANGE = ("generations", "actors", "ray", "operator", "budget", "constraints", *REACH)
"""Anything else would make new scores incomparable with recorded ones."""
UNTIL_SCORED = ("model.max_tokens", "model.extra_body", "judge.max_tokens", "judge.extra_body")
"""These change the answers, so they may only repair a run that could score nothing."""


def changed_spec(spec: RunSpec, overrides: Mapping[str, Any]) -> RunSpec:
    """One endpoint in several roles moves as one. A role that leaves it does not take its key along, and another
    operator does not have the old one's price.
    """
    values, given = spec.model_dump(), dict(flat(overrides))
    url = isinstance(spec, TextSpec) and spec.model.base_url
    for role in (role for role in ("operator", "judge") if role in values and url and values[role]["base_url"] == url):
        task_url = given.get("model.base_url", url)
        if str(given.get(f"{role}.base_url", task_url)).rstrip("/") != str(task_url).rstrip("/"):
            values = merged(values, {role: {"api_key_env": None, "extra_body": None}})
        else:
            moved = [key for key in ("base_url", "api_key_env") if f"model.{key}" in given]
            values = merged(values, {role: {key: given[f"model.{key}"] for key in moved}})
    if "operator" in values and given.get("operator.name", values["operator"]["name"]) != values["operator"]["name"]:
        values = merged(values, {"operator": {"price": None}})
    return read_spec(values, overrides)


def check_comparable(first: RunSpec, now: RunSpec, scored: bool) -> None:
    before, after = dict(flat(first.model_dump())), dict(flat(now.model_dump()))
    for key in sorted(key for key in before | after if before.get(key) != after.get(key)):
        if scored and _among(key, UNTIL_SCORED):
            raise InputError(f"{key} cannot change once rows are scored, since it changes answers. Start a new run.")
        if scored and isinstance(first, PromptSpec) and _among(key, ["model.price"]):
            raise InputError(f"{key} cannot change once rows are scored, since their cost follows from it.")
        if not _among(key, MAY_CHANGE):
            sections = first.model_dump() if isinstance(first, TextSpec) else MAY_CHANGE[:3]
            tops = dict.fromkeys(name.partition(".")[0] for name in MAY_CHANGE)
            free = (top if top in MAY_CHANGE else f"{top} (but for its name)" for top in tops if top in sections)
            raise InputError(f"{key} cannot change in a run that has begun. These can: {', '.join(free)}.")
    for role in ("model", "judge"):
        if len({bool(each.get(f"{role}.base_url") or each.get(f"{role}.serve")) for each in (before, after)}) > 1:
            raise InputError(
                f"{role}.base_url: a run that has begun cannot move between an endpoint and an embedded model."
            )


def _among(key: str, sections: Sequence[str]) -> bool:
    return f"{key}.".startswith(tuple(f"{section}." for section in sections))
