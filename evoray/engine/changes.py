"""What may change in a spec when its run is resumed. Each kind of spec lists its own keys."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from evoray.engine.specs import recorded_spec
from evoray.errors import InputError
from evoray.spec.common import Spec
from evoray.spec.fields import Section
from evoray.spec.reading import flat, keys, merged


def changed_spec(spec: Spec, overrides: Mapping[str, Any]) -> Spec:
    implied = spec.implied_changes(dict(flat(overrides)))
    return recorded_spec(merged(spec.model_dump(), implied), overrides)


def changes(before: Section, after: Section) -> dict[str, Any]:
    """The dotted keys in which two specs differ, with their new values."""
    old, new = before.model_dump(), after.model_dump()
    values = {key: [reduce(_part, key.split("."), each) for each in (old, new)] for key in keys(type(after))}
    return {key: now for key, (was, now) in values.items() if was != now}


def is_among(key: str, sections: Iterable[str]) -> bool:
    return f"{key}.".startswith(tuple(f"{section}." for section in sections))


def check_comparable(before: Spec, after: Spec, scored: bool) -> None:
    """Refuse a change after which new scores could not be compared with those of a generation that is `scored`."""
    models = [list(spec.task_models().values()) for spec in (before, after)]
    changed = list(changes(before, after))
    if "models" in changed and len(models[0]) == len(models[1]):
        changed.remove("models")
        changed += [f"model.{key}" for pair in zip(*models, strict=True) for key in changes(*pair)]
    for key in changed:
        if is_among(key, before.UNTIL_SCORED):
            if scored:
                raise InputError(f"{key} cannot change once rows are scored, since it changes scores. Start a new run.")
        elif not is_among(key, before.MAY_CHANGE):
            sections = dict.fromkeys(each.partition(".")[0] for each in before.MAY_CHANGE)
            free = (each if each in before.MAY_CHANGE else f"{each} (but for its name)" for each in sections)
            raise InputError(f"{key} cannot change in a run that has begun. These can: {', '.join(free)}.")
    for role, model in before.roles().items():
        if role != "operator" and model.embedded != after.roles().get(role, model).embedded:
            raise InputError(f"{role}.base_url: a run that has begun cannot move between an endpoint and embedded.")


def _part(section: Any, name: str) -> Any:
    return (section or {}).get(name)
