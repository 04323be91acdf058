"""What of a prompt's text always stays, and the free stretches of prose between."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evoray.data.dataset import Dataset
from evoray.prompts.instruction import fields
from evoray.prompts.passages import BULLET, ITEM, LABEL_LIST, LINE, Span, ends_a_sentence, passages

MIDWAY, SENTENCE_EDGE, LINE_EDGE = range(3)
"""How cleanly a piece of text is set off from what comes before or after it."""


@dataclass(frozen=True)
class Stretch:
    """Prose that an operator may rewrite, within its whole text."""

    before: str
    text: str
    after: str

    def replaced(self, text: str) -> str:
        """New words stay on one line, unless they are all of the prompt's prose."""
        is_alone = "\n" not in (self.before.rpartition("}\n\n")[2] + LABEL_LIST.sub("", self.after)).strip()
        return self.before + (text if is_alone else " ".join(text.split())) + self.after

    def removed(self) -> str:
        """The whole text without this stretch, and without its bullet and its line if nothing else is left there."""
        head, newline, opening = self.before.rpartition("\n")
        rest, _, tail = self.after.partition("\n")
        follows_words = opening.strip() and not re.fullmatch(BULLET, opening)
        if follows_words:
            return self.before.rstrip(" ") + self.after
        if rest.strip():
            return self.before + self.after.lstrip(" ")
        return head + newline + (tail.lstrip("\n") if not head or head.endswith("\n") else tail)


def row_first(data: Dataset) -> str:
    """The text that opens a definition when the row is to be read first."""
    return fields({column: f"{{{column}}}" for column in data.inputs}, data.inputs, data) + "\n\n"


def fixed_spans(text: str, protected: Sequence[str], data: Dataset) -> list[Span]:
    """Where a text may not change, in order: its lines without prose, its items' labels and tags, and `protected`."""
    spans, prose = _bare_lines(text), passages(text)
    spans += [(each.start - each.lead, each.start - 1) for each in prose if data.is_label(each.term)]
    for each in (each for each in prose if each.closing):
        spans += [(each.start - len(each.marker.strip()), each.start), (each.end, each.end + len(each.closing))]
    pieces = (*protected, row_first(data).rstrip())
    spans += [each.span() for piece in pieces if piece in text for each in re.finditer(re.escape(piece), text)]
    merged = list[Span]()
    for start, end in sorted(spans):
        merged += [(merged[-1][0], max(end, merged.pop()[1]))] if merged and start < merged[-1][1] else [(start, end)]
    return merged


def keeps_fixed(old: str, new: str, protected: Sequence[str], data: Dataset) -> bool:
    """Whether a new text has all that is fixed in the old one, in order, with whole lines and sentences still whole."""
    place, lines = 0, set(_bare_lines(old))
    for start, end in fixed_spans(old, protected, data):
        most = LINE_EDGE if (start, end) in lines else SENTENCE_EDGE
        left, right = (min(edge, most) for edge in _edges(old, start, end))
        while (place := new.find(old[start:end], place)) >= 0:
            before, after = _edges(new, place, place := place + end - start)
            if before >= left and after >= right:
                break
        else:
            return False
    return True


def free_stretches(text: str, protected: Sequence[str], data: Dataset) -> list[Stretch]:
    """The prose between the fixed spans. A small operator sees only one such stretch at a time."""
    fixed, found = fixed_spans(text, protected, data), []
    for passage in passages(text):
        start, inside = passage.start, (span for span in fixed if span[0] < passage.end and span[1] > passage.start)
        for end, following in [*inside, (passage.end, passage.end)]:
            if words := re.compile(r"(?s)[^\s.,;:!?](?:.*\S)?").search(text, start, max(start, end)):
                found.append(Stretch(text[: words.start()], words[0], text[words.end() :]))
            start = max(start, following)
    return [each for each in found if re.search(r"\w", each.text)]


def _bare_lines(text: str) -> list[Span]:
    """The lines without prose, such as headings."""
    prose = {place for each in passages(text) for place in range(each.start, each.end)}
    return [line.span() for line in LINE.finditer(text) if prose.isdisjoint(range(*line.span()))]


def _edges(text: str, start: int, end: int) -> tuple[int, int]:
    """How a span is set off on its left and on its right."""
    before, after = text[text.rfind("\n", 0, start) + 1 : start], text[end:].partition("\n")[0].strip()
    opens = ITEM.fullmatch(before) or ends_a_sentence(before.rstrip()) or before.endswith(">")
    closes = ends_a_sentence(text[start:end]) or after.startswith((".", "</"))
    left = LINE_EDGE if not before.strip() else SENTENCE_EDGE if opens else MIDWAY
    return left, LINE_EDGE if not after else SENTENCE_EDGE if closes else MIDWAY
