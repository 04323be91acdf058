"""YAML as people type it, within limits."""

import re
from typing import Any, ClassVar

import yaml

from evoray.errors import InputError

LARGEST_SPEC = 2**20
"""In bytes."""
DEEPEST, MOST_VALUES = 20, 100_000
"""Both count what an alias stands for."""
PLAIN = {
    "bool": r"(?i:true|false)",
    "int": r"-?(0|[1-9][0-9]{0,99})",
    "float": r"(-?(0|[1-9][0-9]*))?\.[0-9]+([eE][-+][0-9]+)?|-?[1-9][eE][-+][0-9]+",
}
CURES = {
    "alias": 'Put a text that begins with * in double quotes, as in "*.layer.5".',
    "'\\t'": "Use spaces, and no tabs.",
    "escape": "Put a path with backslashes in single quotes.",
    "mapping values": 'Check the indentation, and put a text that has ": " in double quotes.',
}


class _Loader(yaml.SafeLoader):
    """`yes`, `no`, `007`, `1:30` and dates stay as typed, since they may be labels. A switch or a count reads them."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML raises all kinds of errors for a value that does not suit its tag, as in `!!int abc`."""
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            problem = f"the value is no {node.tag.rpartition(':')[2]}, as its tag says it is"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for kind, form in PLAIN.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{kind}", re.compile(f"(?:{form})$"), None)


def parse(text: str | bytes, origin: str) -> Any:
    if len(text) > LARGEST_SPEC:
        raise InputError(f"{origin}: a spec may have {LARGEST_SPEC // 2**20} MiB. A table of rows goes in data.path.")
    try:
        _check_size(yaml.compose(text, _Loader))
        return yaml.load(text, _Loader)
    except RecursionError:
        raise InputError(
            f"{origin}: a spec may be {DEEPEST} levels deep, with {MOST_VALUES:,} values and "
            f"{LARGEST_SPEC // 2**20} MiB of text, where each alias counts as what it stands for."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        cure = next((cure for sign, cure in CURES.items() if sign in f"{error.context} {error.problem}"), "")
        raise InputError(f"{origin}: not valid YAML at line {line}: {error.problem}. {cure}".rstrip()) from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: not UTF-8 or UTF-16 text.") from None


def _check_size(root: yaml.Node | None) -> None:
    waiting, count, characters = [(root, 0)] if root else [], 0, 0
    while waiting:
        node, depth = waiting.pop()
        count, characters = count + 1, characters + len(node.value) * isinstance(node, yaml.ScalarNode)
        if depth > DEEPEST or count + len(waiting) > MOST_VALUES or characters > LARGEST_SPEC:
            raise RecursionError
        if isinstance(node, yaml.MappingNode):
            waiting += [(each, depth + 1) for pair in node.value for each in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(each, depth + 1) for each in node.value]
