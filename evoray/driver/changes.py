"""What may change in a spec when its run is resumed."""

from collections.abc import Mapping, Sequence
from typing import Any

from evoray.errors import InputError
from evoray.spec.prompts import Model, PromptSpec
from evoray.specfile import RunSpec, flat, merged, read_spec

MAY_CHANGE = ("generations", "actors", "ray", "operator", *(f"model.{k}" for k in Model.model_fields if k != "name"))
"""Anything else would make new scores incomparable with recorded ones."""
UNTIL_SCORED = ("model.max_tokens", "model.extra_body")
"""These change the answers, so they may only repair a run that could score nothing."""


def changed_spec(spec: RunSpec, overrides: Mapping[str, Any]) -> RunSpec:
    """One endpoint in both roles moves as one. An operator that leaves it does not take its key along."""
    values, given = spec.model_dump(), dict(flat(overrides))
    if isinstance(spec, PromptSpec) and spec.model.base_url and spec.operator.base_url == spec.model.base_url:
        task_url = given.get("model.base_url", spec.model.base_url)
        if str(given.get("operator.base_url", task_url)).rstrip("/") != str(task_url).rstrip("/"):
            values = merged(values, {"operator": {"api_key_env": None, "extra_body": None}})
        else:
            moved = [key for key in ("base_url", "api_key_env") if f"model.{key}" in given]
            values = merged(values, {"operator": {key: given[f"model.{key}"] for key in moved}})
    return read_spec(values, overrides)


def check_comparable(first: RunSpec, now: RunSpec, scored: bool) -> None:
    before, after = dict(flat(first.model_dump())), dict(flat(now.model_dump()))
    for key in sorted(key for key in before | after if before.get(key) != after.get(key)):
        if scored and _among(key, UNTIL_SCORED):
            raise InputError(f"{key} cannot change once rows are scored, since it changes answers. Start a new run.")
        if not _among(key, MAY_CHANGE):
            free = MAY_CHANGE if isinstance(first, PromptSpec) else MAY_CHANGE[:3]
            raise InputError(f"{key} cannot change in a run that has begun. These can: {', '.join(free)}.")
    if bool(before.get("model.base_url")) != bool(after.get("model.base_url")):
        raise InputError("model.base_url: a run that has begun cannot move between an endpoint and an embedded model.")


def _among(key: str, sections: Sequence[str]) -> bool:
    return f"{key}.".startswith(tuple(f"{section}." for section in sections))
