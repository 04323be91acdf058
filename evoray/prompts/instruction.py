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


def heading(column: str) -> str:
    return column[:1].upper() + column[1:].replace("_", " ")


def fields(row: Row, columns: Iterable[str]) -> str:
    return "\n".join(f"{heading(column)}: {row[column]}" for column in columns)


def placeholders(definition: str, inputs: Sequence[str]) -> set[str]:
    """The input columns that a definition names in braces. All other braces are text."""
    return {column for column in inputs if f"{{{column}}}" in definition}


def slots_in(definition: str, data: Dataset) -> set[str]:
    """Its placeholders, and all else that looks like one."""
    return placeholders(definition, data.inputs).union(SLOT.findall(definition))


def text_of(instruction: Instruction, data: Dataset) -> str:
    """The instruction without a row: what `length` and `perplexity` measure."""
    return _join(_blocks(instruction, instruction.definition, data))


def render(instruction: Instruction, row: Row, data: Dataset) -> str:
    """The whole prompt for a row. Inputs that have no placeholder follow the instruction."""
    # One pass, so that a placeholder inside the row's own text is not filled in turn.
    slots = "|".join(re.escape(f"{{{column}}}") for column in data.inputs)
    definition = re.sub(slots, lambda match: row[match[0][1:-1]], instruction.definition)
    placed = placeholders(instruction.definition, data.inputs)
    question = fields(row, (column for column in data.inputs if column not in placed))
    return _join([*_blocks(instruction, definition, data), f"{question}\n{heading(data.target)}:".lstrip()])


def template_of(instruction: Instruction, data: Dataset) -> tuple[str, dict[str, str]]:
    """The whole prompt, and each input's placeholder in it. These have as many braces as makes them unique."""
    blank = render(instruction, dict.fromkeys(data.inputs, "\0"), data)
    slots = {column: f"{{{column}}}" for column in data.inputs}
    while any(slot in blank for slot in slots.values()):
        slots = {column: f"{{{slot}}}" for column, slot in slots.items()}
    return render(instruction, slots, data), slots


def describe_task(data: Dataset) -> str:
    """A plain starting instruction, written from the columns and labels."""
    inputs = " and the ".join(column.replace("_", " ") for column in data.inputs)
    if not data.labels:
        return f"Write the {data.target.replace('_', ' ')} for the {inputs}."
    return f"Classify the {inputs} as {', '.join(data.labels[:-1])} or {data.labels[-1]}."


def _blocks(instruction: Instruction, definition: str, data: Dataset) -> list[str]:
    """A definition that holds the row comes after the examples, so that the row is the last thing read."""
    examples = [fields(example, [*data.inputs, data.target]) for example in instruction.examples]
    return [*examples, definition] if placeholders(instruction.definition, data.inputs) else [definition, *examples]


def _join(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))
