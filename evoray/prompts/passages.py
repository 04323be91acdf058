"""Finding the prose in a prompt's text, among its headings, tags, fences, data and placeholders."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from evoray.prompts.task import LEADS

Span = tuple[int, int]
LINE = re.compile(r"\S(?:.*\S)?")
SLOT = r"\{++[\w. -]++\}++"
KEY = r"[\w-]++(?: [\w-]++)?:"
LABEL_LIST = re.compile(rf"\n(?:{'|'.join(LEADS)}) .*\Z")
VERBATIM = re.compile(
    r"(?ms)\A---\n.*?\n---$|^[ \t]*+(```|~~~).*?(?:^[ \t]*+\1|\Z)"
    rf"|<([\w-]++)[^<>\n]*+>(?=[^<]{{0,100}}?(?!\{{examples){SLOT})[^<]{{0,300}}</\2>"
)
"""Front matter, a code fence, or a short element that holds a placeholder."""
HEADING = re.compile(r"#{1,6} .*|\*\*[^*]+\*\*:?|<[\w -]+>|[^\W\d][\w-]*(?: [\w-]+){0,2}:|[A-Z][A-Z ]+")
NO_PROSE = re.compile(rf"(?:{KEY}\s*+)?(?:{SLOT}|\W)*+|</?[^<>]*>|\{{[\"']?\w+[\"']?:.*|\"[^\"]*\":.*|[\[|].*")
"""A line with only a placeholder, a tag, JSON or a row of a table."""
BULLET = r"[ \t]*+(?:[-*+\u2022]|\d{1,3}[.)]) +"
ITEM = re.compile(rf"({BULLET})(?:[*`_\"]*([\w /&-]{{1,30}})[*`_\"]*:[*_]* +(?=\S))?")
ELEMENT = re.compile(r"([ \t]*+<([\w-]++)>)[^<\n]+(</\2>)")
"""An item of a list that is written in tags, as in `<rule>...</rule>`."""
STOP = r"(?:[.!?][\"')]*|[\u3002\uff01\uff1f])"
SENTENCE = re.compile(r"(?s)\S.*?(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?][\"')]*(?=\s)|[\u3002\uff01\uff1f]|\Z)")


@dataclass(frozen=True)
class Passage:
    """A line of prose or an item of a list, with the lines that continue its sentence."""

    start: int
    end: int
    heading: str
    marker: str = ""
    """The bullet, the number or the opening tag of an item, with its indent."""
    term: str = ""
    """The word that an item explains, as in "- positive: ...". It lies before `start`."""
    lead: int = 0
    """The characters of that word with its emphasis and its colon."""
    closing: str = ""
    """The tag that closes an item. It lies after `end`."""

    def sentences(self, text: str) -> list[Span]:
        return [each.span() for each in SENTENCE.finditer(text, self.start, self.end)]


@lru_cache(maxsize=1024)
def passages(text: str) -> tuple[Passage, ...]:
    found, heading, lines = list[Passage](), "", list(LINE.finditer(text))
    spans = (each.span() for pattern in (VERBATIM, LABEL_LIST) for each in pattern.finditer(text))
    verbatim = {place for span in spans for place in range(*span)}
    for line in lines:
        (start, end), margin = line.span(), text.rfind("\n", 0, line.start()) + 1
        if start in verbatim and end - 1 in verbatim:
            continue
        if len(lines) > 1 and _is_heading(text, start, end):
            heading = line[0]
        elif len(lines) > 1 and NO_PROSE.fullmatch(line[0]):
            heading = "" if line[0].startswith("</") else heading
        elif item := ITEM.match(text, margin):
            found.append(Passage(item.end(), end, heading, item[1], item[2] or "", item.end() - item.end(1)))
        elif element := ELEMENT.fullmatch(text, margin, end):
            found.append(Passage(element.end(1), element.start(3), heading, element[1], closing=element[3]))
        elif found and _continues(found[-1], text, margin):
            found[-1] = replace(found[-1], end=end)
        else:
            found.append(Passage(start, end, heading))
    return tuple(found)


def has_structure(text: str) -> bool:
    """Whether a text has headings or lists, and is more than a plain instruction."""
    return any(passage.heading or passage.marker for passage in passages(text))


def ends_a_sentence(text: str) -> bool:
    return bool(re.search(rf"{STOP}\Z", text[-4:]))


def _is_heading(text: str, start: int, end: int) -> bool:
    """A few words before the row, as in "Classify this:", are prose."""
    is_underlined = re.compile(r"\n(?:={3,}|-{3,})(?:\n|\Z)").match(text, end) and not ends_a_sentence(text[start:end])
    return bool(
        is_underlined or (HEADING.fullmatch(text, start, end) and not re.compile(rf"\s*+{SLOT}").match(text, end))
    )


def _continues(passage: Passage, text: str, margin: int) -> bool:
    """Whether the line at `margin` carries on a sentence: it begins in lower case, or is indented below an item."""
    is_next = passage.end + 1 == margin and not ends_a_sentence(text[passage.start : passage.end])
    return is_next and (text[margin].islower() or (bool(passage.marker) and text[margin].isspace()))
