"""What may change in a spec when its run is resumed."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from evoray.errors import InputError
from evoray.spec.prompt import PromptSpec
from evoray.spec.text import Model, TextSpec
from evoray.specfile import RunSpec, flat, merged, recorded_spec

REACH = [f"{role}.{key}" for role in ("model", "judge") for key in Model.model_fields if key != "name"]
MAY_CHANGE = ("generations", "actors", "ray", "operator", "budget", "constraints", "tolerance", *REACH)
"""Anything else would make new scores incomparable with recorded ones."""
UNTIL_SCORED = ("model.max_tokens", "model.extra_body", "judge.max_tokens", "judge.extra_body")
"""These change the answers, so they may only repair a run that has not scored its start."""
CURES = ("instructions", "frozen", "match", "scoring", "data.labels", "data.skip_labels", "data.task")
"""What else may repair such a run."""


def changed_spec(spec: RunSpec, overrides: Mapping[str, Any]) -> RunSpec:
    """One endpoint in several roles moves as one, and a key does not follow a role to another server.

    Another operator does not have the old one's price.
    """
    values, given = spec.model_dump(), dict(flat(overrides))
    url = isinstance(spec, TextSpec) and spec.model.base_url
    role: str
    for role in (role for role in ("operator", "judge") if role in values and url and values[role]["base_url"] == url):
        task_url = given.get("model.base_url", url)
        if str(given.get(f"{role}.base_url", task_url)).rstrip("/") != str(task_url).rstrip("/"):
            values = merged(values, {role: {"api_key_env": None, "extra_body": None}})
        else:
            moved = [key for key in ("base_url", "api_key_env") if f"model.{key}" in given]
            values = merged(values, {role: {key: given[f"model.{key}"] for key in moved}})
    for role, model in spec.roles().items() if isinstance(spec, TextSpec) else ():
        url, own_key = given.get(f"{role}.base_url", values[role].get("base_url")), f"{role}.api_key_env" in given
        has_moved = urlsplit(str(url))[:2] != urlsplit(str(model.base_url))[:2]
        if has_moved and not own_key and values[role].get("api_key_env") == model.api_key_env:
            values = merged(values, {role: {"api_key_env": None}})
    if "match" in given and given["match"] != values.get("match"):
        values = merged(values, {"data": {"task": None}, "scoring": None})
    if "operator" in values and given.get("operator.name", values["operator"]["name"]) != values["operator"]["name"]:
        values = merged(values, {"operator": {"price": None}})
    return recorded_spec(values, overrides)


def check_comparable(first: RunSpec, now: RunSpec, scored: bool) -> None:
    """`scored` says whether the run has finished a generation, whose scores new ones are compared with."""
    before, after = dict(flat(first.model_dump())), dict(flat(now.model_dump()))
    for key in changed_keys(first, now):
        if scored and _among(key, UNTIL_SCORED):
            raise InputError(f"{key} cannot change once rows are scored, since it changes answers. Start a new run.")
        if scored and isinstance(first, PromptSpec) and _among(key, ["model.price"]):
            raise InputError(f"{key} cannot change once rows are scored, since their cost follows from it.")
        if not _among(key, MAY_CHANGE if scored or not isinstance(first, TextSpec) else (*MAY_CHANGE, *CURES)):
            sections = first.model_dump() if isinstance(first, TextSpec) else MAY_CHANGE[:3]
            tops = dict.fromkeys(name.partition(".")[0] for name in MAY_CHANGE)
            free = (top if top in MAY_CHANGE else f"{top} (but for its name)" for top in tops if top in sections)
            raise InputError(f"{key} cannot change in a run that has begun. These can: {', '.join(free)}.")
    for role in ("model", "judge"):
        if len({bool(each.get(f"{role}.base_url") or each.get(f"{role}.serve")) for each in (before, after)}) > 1:
            raise InputError(
                f"{role}.base_url: a run that has begun cannot move between an endpoint and an embedded model."
            )


def changed_keys(first: RunSpec, now: RunSpec, among: Sequence[str] | None = None) -> list[str]:
    before, after = dict(flat(first.model_dump())), dict(flat(now.model_dump()))
    changed = (key for key in before | after if before.get(key) != after.get(key))
    return sorted(key for key in changed if among is None or _among(key, among))


def _among(key: str, sections: Sequence[str]) -> bool:
    return f"{key}.".startswith(tuple(f"{section}." for section in sections))
