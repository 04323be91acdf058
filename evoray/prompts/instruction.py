"""An instruction is a definition plus examples (InstOptima, section 2.1). This is how a model gets to see it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evoray.data.dataset import Dataset, Row
from evoray.search.interfaces import Genome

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


def heading(column: str, data: Dataset) -> str:
    title = data.title(column)
    return title[:1].upper() + title[1:].replace("_", " ")


def shown(row: Row, column: str, data: Dataset) -> str:
    """A cell as a prompt has it: options a line each, and of several accepted answers the first."""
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


def text_of(instruction: Instruction, data: Dataset) -> str:
    """The instruction without a row: what `length` and `perplexity` measure."""
    return _join(_blocks(instruction, instruction.definition, data))


def render(instruction: Instruction, row: Row, data: Dataset) -> str:
    """The whole prompt for a row. Inputs that have no placeholder follow the instruction."""
    # One pass, so that a placeholder inside the row's own text is not filled in turn.
    slots = "|".join(re.escape(f"{{{column}}}") for column in data.inputs)
    definition = re.sub(slots, lambda match: shown(row, match[0][1:-1], data), instruction.definition)
    placed = placeholders(instruction.definition, data.inputs)
    question = fields(row, (column for column in data.inputs if column not in placed), data)
    return _join([*_blocks(instruction, definition, data), f"{question}\n{heading(data.target, data)}:".lstrip()])


def template_of(instruction: Instruction, data: Dataset) -> tuple[str, dict[str, str]]:
    """The whole prompt, and each input's placeholder in it. These have as many braces as makes them unique."""
    blank = render(instruction, dict.fromkeys(data.inputs, "\0"), data)
    slots = {column: f"{{{column}}}" for column in data.inputs}
    while any(slot in blank for slot in slots.values()):
        slots = {column: f"{{{slot}}}" for column, slot in slots.items()}
    return render(instruction, slots, data), slots


def filling_rules(data: Dataset) -> dict[str, object]:
    """What an export has to say beyond its placeholders, so that a row can be filled in as it was scored."""
    rows, rules = [row for split in data.splits.values() for row in split], dict[str, object]()
    if optional := [column for column in data.inputs if not all(row[column] for row in rows)]:
        rules["omit_line_if_empty"] = {column: f"{heading(column, data)}: " for column in optional}
    if data.options:
        rules["options"] = {"column": data.options, "each": "\n{name}. {text}", "first_name": data.first_option}
    return rules


def _blocks(instruction: Instruction, definition: str, data: Dataset) -> list[str]:
    """A definition that holds the row comes after the examples, so that the row is the last thing read."""
    examples = [fields(example, [*data.inputs, data.target], data) for example in instruction.examples]
    return [*examples, definition] if placeholders(instruction.definition, data.inputs) else [definition, *examples]


def _join(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))
