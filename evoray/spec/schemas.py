"""The keys `tools` and `response_format`, whose schemas a spec holds or names the file of."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator

from evoray.spec.fields import local_path
from evoray.spec.reading import prompt_file


def checked_tools(given: Any) -> list[dict[str, Any]]:
    """A function without OpenAI's wrapper gets one."""
    tools = _loaded(given, "tools")
    if not (isinstance(tools, list | tuple) and all(isinstance(each, dict) for each in tools)):
        raise ValueError("expected a list of OpenAI tool schemas, or a JSON file with one")
    functions = [each.get("function", {key: each[key] for key in each if key != "type"}) for each in tools]
    if not all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in functions):
        raise ValueError("each tool needs a function with a name")
    if len({each["name"] for each in functions}) < len(functions):
        raise ValueError("two tools have the same name")
    return [
        each if "function" in each else {"type": "function", "function": function}
        for each, function in zip(tools, functions, strict=True)
    ]


def _checked_format(given: Any) -> Any:
    form = _loaded(given, "response_format")
    if not (isinstance(form, dict) and isinstance(form.get("json_schema", {}), dict) and _has_type(form)):
        raise ValueError("expected {type: json_schema, json_schema: {name: ..., schema: ...}}, or a JSON file with it")
    return form


def _has_type(form: dict[str, Any]) -> bool:
    return form.get("type") in ("json_schema", "json_object")


def _loaded(given: Any, key: str) -> Any:
    """A file may hold the value, or a whole request with it under its `key`."""
    if not isinstance(given, str):
        return given
    try:
        value = json.loads(prompt_file(local_path(given)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{given} is no valid JSON: {error}") from None
    return value.get(key, value) if isinstance(value, dict) else value


Tools = Annotated[list[dict[str, Any]], BeforeValidator(checked_tools)]
ResponseFormat = Annotated[dict[str, Any], BeforeValidator(_checked_format)]
