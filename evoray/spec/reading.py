"""From a recipe, a YAML file or a mapping, with dotted overrides, to checked settings."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evoray import recipes
from evoray.errors import InputError
from evoray.spec.fields import Section, local_path, path_as_text
from evoray.spec.syntax import DEEPEST, LARGEST_SPEC, parse

Source = str | os.PathLike[str] | Mapping[str, Any]
Settings = TypeVar("Settings", bound=Section)

PROMPT_FILE = re.compile(
    r"(?i)(?:[^\n]{1,500}\.(?:mdx?|rst|liquid|markdown|txt|text|prompty?|j2|jinja2?|tm?pl|mustache|hbs|xml|ya?ml|json"
    r"|py|toml|ini|cfg|sql|sh|cu|cpp|[ch]|rs|go|java|kt|[jt]sx?|rb|lua|html|css|svg)|(?:~|\.{0,2})/[\w./-]{1,500})"
)


class Verbatim(str):
    """A text that stands for itself, even if it looks like the name of a file."""

    __slots__ = ()


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for place, assignment in enumerate(assignments, start=1):
        key, equals, value = assignment.partition("=")
        if not equals:
            remedy = "Write KEY=VALUE, as in data.path=a.csv, in quotes if it has spaces."
            raise InputError(f"Setting {place} has no `=`. {remedy}")
        overrides[key] = parse(value, key)
        if value.count("#") > repr(overrides[key]).count("#"):
            raise InputError(f'{key}: YAML drops all that follows " #". Put the text in double quotes.')
    return overrides


def with_prompt_files(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Replace each instruction or part that names a file with that file's text."""

    def read(key: str, given: Any) -> Any:
        if key == "instructions" and given:
            return [_prompt_in(each, key) for each in (given if isinstance(given, list | tuple) else [given])]
        if key == "parts" and isinstance(given, Mapping):
            return {name: _prompt_in(each, key) for name, each in given.items()}
        return _prompt_in(given, key) if key == "start" or key.startswith("parts.") else given

    return {key: read(str(key), given) for key, given in values.items()}


def _prompt_in(instruction: Any, key: str) -> Any:
    """The text of the file that an instruction names, or else the instruction itself."""
    name = path_as_text(instruction)
    if not isinstance(name, str) or isinstance(name, Verbatim):
        return instruction
    # A sentence may end in the name of a file, and still be a prompt.
    is_path = PROMPT_FILE.fullmatch(name) and name.count(" ") <= (2 if "/" in name else 0)
    path = local_path(name) if "\0" not in name else Path()
    if not (is_path or os.path.isfile(path)):  # noqa: PTH113 (pathlib raises on a long name)
        return instruction
    try:
        return prompt_file(path)
    except InputError as error:
        raise InputError(f"{key}: {error}.") from error


def prompt_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_SPEC // 2 + 1)
    except OSError as error:
        raise InputError(f"cannot read the file {path.absolute()}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8") from None
    if len(text) > LARGEST_SPEC // 2:
        raise InputError(f"{path} has over {LARGEST_SPEC // 2:,} characters")
    return text


def read_settings(
    kind: type[Settings], values: Mapping[str, Any], owners: Callable[[str], list[str]] = lambda key: []
) -> Settings:
    """`owners` lists the other methods that have a key, for the error about a misplaced one."""
    # With its section present, a missing key is reported by its full name.
    sections = [name for name, field in kind.model_fields.items() if field.is_required() and _is_section(field)]
    try:
        return kind.model_validate(merged({name: {} for name in sections}, values, kind))
    except ValidationError as error:
        # Not chained: pydantic's own message repeats the values, and a key may be among them.
        raise InputError("\n".join(dict.fromkeys(_explain(each, kind, owners) for each in error.errors()))) from None


def values_in(source: Source, methods: Collection[str]) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if source in recipes.names():
        return parse(recipes.text(str(source)), str(source))
    if source in methods:
        return {"method": source}
    path = local_path(source)
    if not path.is_file():
        raise InputError(f"{source} is neither a spec file nor a recipe. The recipes: {', '.join(recipes.names())}.")
    with path.open("rb") as file:
        values = parse(file.read(LARGEST_SPEC + 1), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no `key: value` lines. `evoray recipes instoptima` prints a spec to edit.")
    return values


def merged(
    values: Mapping[str, Any], overrides: Mapping[str, Any], kind: type[Section] = Section, place: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Sections merge key by key. Any other value replaces the old one, and null restores the default.

    A number in a dotted key names an entry of a list, as in `models.1.base_url`.
    """
    if len(place) > DEEPEST:
        raise InputError(f"{place[0][:80]}: a spec may be {DEEPEST} levels deep.")
    result = dict(values)
    for dotted, value in overrides.items():
        key, dot, rest = str(dotted).partition(".")
        value = {rest: value} if dot else value
        if isinstance(value, Mapping) and isinstance(entries := result.get(key), list) and dot:
            numbered = {str(number): each for number, each in enumerate(entries)}
            if rest.partition(".")[0] not in numbered:
                raise InputError(f"{key} is a list. Name one of its {len(entries)} entries by number, from 0.")
            value = list(merged(numbered, value, kind, (*place, key)).values())
        elif isinstance(value, Mapping) and (dot or key not in ("labels", "extra_body", "parts", "response_format")):
            kept = result.get(key) if dot or key not in kind.REPLACED_WHOLE else None
            section = kind.spelled_out(kept, (*place, key)) if isinstance(kept, str) else kept
            value = merged(section if isinstance(section, dict) else {}, value, kind, (*place, key))
        result[key] = path_as_text(value)
    return {key: value for key, value in result.items() if value is not None}


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def keys(section: Any, prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if _is_section(field):
            yield from keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _is_section(field: Any) -> bool:
    return isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)


def _explain(error: ErrorDetails, kind: type[BaseModel], owners: Callable[[str], list[str]]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        given = next(flat({key: error["input"]}), (key, None))[0][:200]
        if methods := owners(given):
            return f"{given} has no meaning here. It is a key of: {', '.join(methods)}."
        [nearest] = difflib.get_close_matches(given, list(keys(kind)), 1, 0)
        return f"{given} is not a key of the spec. Did you mean {nearest}?"
    if error["type"] == "missing":
        return f"{key} is missing. Add {key}=... to the command, or set it in the spec."
    if error["type"] == "model_type":
        example = next((each for each in keys(kind) if each.startswith(f"{key}.")), None)
        return f"{key} is a section. Set its keys, such as {example}=..." if example else f"{key}: expected a path."
    if error["loc"][:1] == ("actors",):
        return "actors: expected auto or a whole number above 0."
    if error["type"] == "string_type" and isinstance(error["input"], dict):
        return f'{key}: expected text. Put it in double quotes, or YAML reads ": " and braces as a mapping.'
    message = error["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."
