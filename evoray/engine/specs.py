"""From a recipe, a YAML file or a mapping to the checked spec of a registered method."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from evoray.engine.definition import Definition
from evoray.errors import InputError
from evoray.methods import DEFAULT_METHOD, METHODS
from evoray.report.view import View
from evoray.spec.reading import Source, keys, merged, read_settings, values_in, with_prompt_files
from evoray.storage.result import Result


def definition_of(method: str) -> Definition[Any]:
    if method not in METHODS:
        raise InputError(f"method: expected one of {', '.join(METHODS)}, but found {method!r}.")
    return import_module(f"evoray.methods.{method}.definition").DEFINITION


def view_of(result: Result) -> View:
    return definition_of(result.method).view(result)


def read_spec(source: Source, overrides: Mapping[str, Any] | None = None) -> Any:
    """Read a spec as a user gives it. An instruction may be a file's name, and a method's name is an empty spec."""
    values = values_in(source, METHODS)
    definition, given = _combined(values, overrides := overrides or {})
    if successor := definition.spec.successor(given):
        overrides = {**overrides, "method": successor}
    return recorded_spec(values if "instructions" in overrides else with_prompt_files(values), overrides)


def recorded_spec(source: Source, overrides: Mapping[str, Any] | None = None) -> Any:
    """Read a spec that evoray has written down, whose instructions are texts whatever they look like."""
    definition, values = _combined(values_in(source, METHODS), with_prompt_files(overrides or {}))
    return read_settings(definition.spec, values, _methods_with)


def given_values(source: Source, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """What a spec and its overrides say, without the defaults."""
    return _combined(values_in(source, METHODS), overrides)[1]


def _combined(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> tuple[Definition[Any], dict[str, Any]]:
    definition = definition_of(str({**values, **overrides}.get("method") or DEFAULT_METHOD))
    return definition, merged(merged({}, values, definition.spec), overrides, definition.spec)


def _methods_with(key: str) -> list[str]:
    return [method for method in METHODS if key in keys(definition_of(method).spec)]
