"""Parsing the YAML of a spec and of KEY=VALUE arguments, with size limits and errors that suggest a fix."""

import re
from typing import Any, ClassVar

import yaml

from evoray.errors import InputError

LARGEST_SPEC = 2**20  # bytes
DEEPEST, MOST_VALUES = 20, 100_000
"""The limits on a spec's depth and number of values, with aliases expanded."""
UNQUOTED_TYPES = {
    "bool": r"[Tt]rue|TRUE|[Ff]alse|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,99})",
    "float": r"(-?(0|[1-9][0-9]*))?\.[0-9]+([eE][-+][0-9]+)?|-?[1-9][eE][-+][0-9]+",
}
REMEDIES = {
    "*": 'Put a text that begins with * in double quotes, as in "*.layer.5".',
    "\t": "Use spaces, and no tabs.",
    '"': "Close the double quotes, and put a path with backslashes in single quotes.",
    ":": 'Check the indentation, and put a text that has ": " in double quotes.',
}
"""The likely fix for a syntax error, by the character at which the error begins."""


class _Loader(yaml.SafeLoader):
    """Keeps `yes`, `007`, `1:30` and dates as text, since they may be labels. A key's own type converts them later."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML raises all kinds of errors for a value that does not suit its tag, as in `!!int abc`."""
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            problem = f"the value is not a valid {node.tag.rpartition(':')[2]}, as its tag requires"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for kind, form in UNQUOTED_TYPES.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{kind}", re.compile(f"(?:{form})$"), None)


def parse(text: str | bytes, origin: str) -> Any:
    if len(text) > LARGEST_SPEC:
        raise InputError(f"{origin}: a spec is limited to {LARGEST_SPEC // 2**20} MiB. Put tables in data.path.")
    try:
        _check_size(yaml.compose(text, _Loader))
        return yaml.load(text, _Loader)
    except RecursionError:
        raise InputError(
            f"{origin}: a spec may be {DEEPEST} levels deep, with {MOST_VALUES:,} values and "
            f"{LARGEST_SPEC // 2**20} MiB of text, with aliases expanded."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        mark = error.context_mark or error.problem_mark
        remedy = REMEDIES.get(mark.buffer[mark.pointer :][:1], "") if mark and mark.buffer else ""
        raise InputError(f"{origin}: not valid YAML at line {line}: {error.problem}. {remedy}".rstrip()) from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: not UTF-8 or UTF-16 text, or it has a control character.") from None
    except (ValueError, TypeError, OverflowError):  # As for `!!map abc` and "\U99999999".
        raise InputError(f"{origin}: not valid YAML: a value has a wrong !!tag or a wrong backslash escape.") from None


def _check_size(root: yaml.Node | None) -> None:
    """Raises RecursionError beyond the limits, as PyYAML itself does for far deeper nesting."""
    waiting, count, characters = [(root, 0)] if root else [], 0, 0
    while waiting:
        node, depth = waiting.pop()
        count += 1
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        if depth > DEEPEST or count + len(waiting) > MOST_VALUES or characters > LARGEST_SPEC:
            raise RecursionError
        if isinstance(node, yaml.MappingNode):
            waiting += [(each, depth + 1) for pair in node.value for each in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(each, depth + 1) for each in node.value]
