"""The parts of a definition: those that operators may rewrite, and those that they leave alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evoray.data.dataset import Dataset
from evoray.prompts.instruction import fields
from evoray.prompts.task import LEADS

LABEL_LIST = re.compile(rf"\n(?:{'|'.join(LEADS)}) .*\Z")


def row_first(data: Dataset) -> str:
    """The text that opens a definition when the row is to be read first."""
    return fields({column: f"{{{column}}}" for column in data.inputs}, data.inputs, data) + "\n\n"


@dataclass(frozen=True)
class Part:
    before: str
    text: str
    after: str

    def replaced(self, text: str) -> str:
        return self.before + text + self.after


def free_parts(definition: str, frozen: Sequence[str], data: Dataset) -> list[Part]:
    """What lies between the frozen texts, the row's place and the list of labels. An operator sees only one of them."""
    fixed = [match.span() for match in LABEL_LIST.finditer(definition) if data.labels]
    fixed += [match.span() for text in (*frozen, row_first(data)) for match in re.finditer(re.escape(text), definition)]
    parts, start = [], 0
    for end, following in sorted([*fixed, (len(definition), len(definition))]):
        if words := re.compile(r"(?s)[^\s.,;:!?].*?(?=\s*\Z)").search(definition, start, max(start, end)):
            parts.append(Part(definition[: words.start()], words[0], definition[words.end() :]))
        start = max(start, following)
    return [part for part in parts if re.search(r"\w", part.text)]
