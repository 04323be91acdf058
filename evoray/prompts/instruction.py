"""An instruction is a definition plus examples (InstOptima, section 2.1). This is how a model gets to see it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from evoray.backends.chat import Chat
from evoray.data.cells import items_in
from evoray.data.dataset import Dataset, Row
from evoray.search.candidates import Genome

SLOT = re.compile(r"\{(\w[\w -]*)\}")


@dataclass(frozen=True)
class Instruction:
    definition: str
    examples: tuple[Row, ...] = ()

    @classmethod
    def of(cls, genome: Genome) -> "Instruction":
        return cls(genome["definition"], tuple(genome["examples"]))

    @property
    def genome(self) -> Genome:
        return {"definition": self.definition, "examples": [dict(example) for example in self.examples]}

    def text(self, data: Dataset) -> str:
        """The instruction without a row: what `length` and `perplexity` measure."""
        return _join(self._blocks(self.definition, data))

    def render(self, row: Row, data: Dataset) -> str:
        """The whole prompt for a row. Inputs that have no placeholder follow, and then the heading of the answer."""
        placed, cue = placeholders(self.definition, data.inputs), f"\n{heading(data.target, data)}:"
        question = fields(row, (column for column in data.inputs if column not in placed), data)
        # An exported prompt has all of that already.
        is_whole = len(placed) == len(data.inputs) and self.definition.endswith(cue)
        ending = "" if is_whole else f"{question}{cue}".lstrip()
        return _join([*self._blocks(filled(self.definition, row, data), data), ending])

    def chat(self, row: Row, data: Dataset) -> Chat:
        return [("user", self.render(row, data))]

    def _blocks(self, definition: str, data: Dataset) -> list[str]:
        """A definition that holds the row comes after the examples, so that the row is the last thing read."""
        examples = [solved(example, data) for example in self.examples]
        return [*examples, definition] if placeholders(self.definition, data.inputs) else [definition, *examples]


def heading(column: str, data: Dataset) -> str:
    title = data.title(column)
    return title[:1].upper() + title[1:].replace("_", " ")


def shown(row: Row, column: str, data: Dataset) -> str:
    """A cell as a prompt has it: options a line each, and of several accepted answers the first."""
    if column == data.options and data.named_options:
        return "".join(f"\n{text}" for text in items_in(row[column]) or ())
    if column == data.options and (options := data.options_of(row)):
        return "".join(f"\n{name}. {text}" for name, text in options.items())
    return data.accepted(row)[0] if column == data.target else row[column]


def fields(row: Row, columns: Iterable[str], data: Dataset) -> str:
    """A line for each of the columns that the row fills."""
    return "\n".join(f"{heading(column, data)}: {shown(row, column, data)}" for column in columns if row[column])


def placeholders(definition: str, inputs: Sequence[str]) -> set[str]:
    """The input columns that a definition names in braces. All other braces are text."""
    return {column for column in inputs if f"{{{column}}}" in definition}


def slots_in(definition: str, data: Dataset) -> set[str]:
    """A definition's placeholders, and all else in it that looks like one."""
    return placeholders(definition, data.inputs).union(SLOT.findall(definition))


def solved(row: Row, data: Dataset) -> str:
    """A row with its true answer, as an example shows it."""
    return fields(row, [*data.inputs, data.target], data)


def filled(text: str, row: Row, data: Dataset, others: Mapping[str, str] | None = None) -> str:
    """Fill the placeholders of the inputs and any `others` in one pass, so that one in a row's own text stays text."""
    values = {**(others or {}), **{column: shown(row, column, data) for column in data.inputs}}
    return re.sub("|".join(re.escape(f"{{{name}}}") for name in values), lambda slot: values[slot[0][1:-1]], text)


def filling_rules(data: Dataset, omits_lines: bool = True) -> dict[str, object]:
    """What an export has to say beyond its placeholders, so that a row can be filled in as it was scored."""
    rules: dict[str, object] = {}
    if omits_lines and data.optional_inputs:
        rules["omit_line_if_empty"] = {column: f"{heading(column, data)}: " for column in data.optional_inputs}
    if data.options:
        each = "\n{text}" if data.named_options else "\n{name}. {text}"
        rules["options"] = {"column": data.options, "each": each, "first_name": data.first_option}
    return rules


def _join(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))
