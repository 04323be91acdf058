"""The descriptions in a request's `tools` and `response_format`. They evolve, and all else is sent as written."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

Schema = dict[str, Any]


def descriptions_in(fields: Mapping[str, Any]) -> dict[str, str]:
    """Each description by a name such as `tool search.query`. A tool or a property that has none gets an empty one."""
    return {name: str(schema.get("description") or "") for name, schema in _described(fields)}


def with_descriptions(fields: Mapping[str, Any], descriptions: Mapping[str, str]) -> dict[str, Any]:
    """A copy with these descriptions and no others."""
    for name, schema in _described(copy := deepcopy(dict(fields))):
        if descriptions.get(name):
            schema["description"] = descriptions[name]
        elif schema.get("description"):
            del schema["description"]
    return copy


def name_of_tool(tool: str, *path: str) -> str:
    return ".".join([f"tool {tool}", *path])


def name_of_field(*path: str) -> str:
    return ".".join(["response_format", *path])


def _described(fields: Mapping[str, Any]) -> Iterator[tuple[str, Schema]]:
    holders = [(name_of_tool(e["function"]["name"]), e["function"], "parameters") for e in fields.get("tools", ())]
    if form := fields.get("response_format", {}).get("json_schema"):
        holders.append((name_of_field(), form, "schema"))
    for name, holder, key in holders:
        yield name, holder
        yield from _within(holder.get(key), name, f"{name} ({key})")


def _within(schema: Any, path: str, name: str, is_property: bool = False) -> Iterator[tuple[str, Schema]]:
    """A reference gets no new description, since OpenAI's strict mode allows nothing beside one."""
    if not isinstance(schema, dict):
        return
    if "description" in schema or (is_property and "$ref" not in schema):
        yield name, schema
    for group, mark in (("properties", ""), ("$defs", "$"), ("definitions", "$")):
        for key, each in schema[group].items() if isinstance(schema.get(group), dict) else ():
            yield from _within(each, inner := f"{path}.{mark}{key}", inner, not mark)
    options = [each for key in ("anyOf", "oneOf", "allOf") if isinstance(schema.get(key), list) for each in schema[key]]
    for place, each in [("", schema.get("items")), *enumerate(options)]:
        yield from _within(each, inner := f"{path}[{place}]", inner)
