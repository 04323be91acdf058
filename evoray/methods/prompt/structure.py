"""The structure of a prompt's text: its prose, and the headings, tags, data and row around it that always stay."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evoray.data.dataset import Dataset
from evoray.prompts.instruction import fields
from evoray.prompts.task import LEADS

Span = tuple[int, int]
LABEL_LIST = re.compile(rf"\n(?:{'|'.join(LEADS)}) .*\Z")
SLOT = r"\{+[\w. -]+\}+"
HEADING = re.compile(r"#{1,6} .*|\*\*[^*]+\*\*:?|<[\w -]+>|[^\W\d][\w-]*(?: [\w-]+){0,2}:|[A-Z][A-Z ]+")
NO_PROSE = re.compile(
    rf"(?:[\w-]+(?: [\w-]+)?:\s*)?(?:{SLOT}|\W)*+|</?[^<>]*>|\{{[\"']?\w+[\"']?:.*|\"[^\"]*\":.*|[\[|].*"
)
"""A line with only a placeholder, a tag, JSON or a row of a table."""
VERBATIM = re.compile(rf"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|<([\w-]+)[^<>]*>(?=(?:(?!</\2>).)*?{SLOT}).*?</\2>")
"""A code fence, or an element that holds a placeholder."""
ITEM = re.compile(r"([ \t]*(?:[-*+\u2022]|\d{1,3}[.)]) +)(?:[*`_\"]*([\w /&-]{1,30})[*`_\"]*:[*_]* +(?=\S))?")
SENTENCE = re.compile(r"(?s)\S.*?(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?][\"')]*(?=\s)|[\u3002\uff01\uff1f]|\Z)")
RULES = re.compile(r"(?i)rule|guid|instruction|constraint|requirement|polic|criteri|tips|notes")


@dataclass(frozen=True)
class Passage:
    """A line of prose or an item of a list, with the lines that continue its sentence."""

    start: int
    end: int
    heading: str
    marker: str = ""
    """The bullet or the number of an item, with its indent."""
    term: str = ""
    """The word that an item explains, as in "- positive: ...". It lies before `start`."""
    lead: int = 0
    """The characters of that word with its emphasis and its colon."""

    def sentences(self, text: str) -> list[Span]:
        return [each.span() for each in SENTENCE.finditer(text, self.start, self.end)]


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


def passages(text: str) -> list[Passage]:
    found, heading = list[Passage](), ""
    verbatim = [each.span() for pattern in (VERBATIM, LABEL_LIST) for each in pattern.finditer(text)]
    lines = list(re.finditer(r"(?m)^[ \t]*(\S.*?)[ \t]*$", text))
    for line in lines:
        (start, end), item = line.span(1), ITEM.match(text, line.start())
        if any(first <= start and end <= last for first, last in verbatim):
            continue
        if len(lines) > 1 and HEADING.fullmatch(line[1]) and not re.match(rf"\s*{SLOT}", text[end:]):
            heading = line[1]
        elif len(lines) > 1 and NO_PROSE.fullmatch(line[1]):
            heading = "" if line[1].startswith("</") else heading
        elif item:
            found.append(Passage(item.end(), end, heading, item[1], item[2] or "", item.end() - item.end(1)))
        elif found and line[1][0].islower() and found[-1].end + 1 == line.start() and text[found[-1].end - 1] != ".":
            found[-1] = replace(found[-1], end=end)
        else:
            found.append(Passage(start, end, heading))
    return found


def has_structure(text: str) -> bool:
    """Whether a text has headings or lists, and is more than a plain instruction."""
    return any(passage.heading or passage.marker for passage in passages(text))


def row_first(data: Dataset) -> str:
    """The text that opens a definition when the row is to be read first."""
    return fields({column: f"{{{column}}}" for column in data.inputs}, data.inputs, data) + "\n\n"


def fixed_spans(text: str, protected: Sequence[str], data: Dataset) -> list[Span]:
    """Where a text may not change, in order: its lines without prose, the labels that it explains, and `protected`."""
    prose, spans = passages(text), list[Span]()
    for line in re.finditer(r"\S(?:.*\S)?", text):
        if not any(each.start < line.end() and line.start() < each.end for each in prose):
            spans.append(line.span())
    spans += [(each.start - each.lead, each.start) for each in prose if data.is_label(each.term)]
    spans += [each.span() for part in (*protected, row_first(data)) for each in re.finditer(re.escape(part), text)]
    merged = list[Span]()
    for start, end in sorted(spans):
        merged += [(merged[-1][0], max(end, merged.pop()[1]))] if merged and start < merged[-1][1] else [(start, end)]
    return merged


def keeps_fixed(old: str, new: str, protected: Sequence[str], data: Dataset) -> bool:
    """Whether a new text has all that is fixed in the old one, in the same order."""
    place = 0
    for start, end in fixed_spans(old, protected, data):
        if (place := new.find(piece := old[start:end].strip(), place)) < 0:
            return False
        place += len(piece)
    return True


def free_stretches(text: str, protected: Sequence[str], data: Dataset) -> list[Stretch]:
    """The prose between the fixed spans. A small operator sees only one such stretch at a time."""
    fixed, found = fixed_spans(text, protected, data), []
    for passage in passages(text):
        start = passage.start
        for end, following in [*(span for span in fixed if span[0] < passage.end), (passage.end, passage.end)]:
            if words := re.compile(r"(?s)[^\s.,;:!?].*?(?=\s*\Z)").search(text, start, max(start, end)):
                found.append(Stretch(text[: words.start()], words[0], text[words.end() :]))
            start = max(start, following)
    return [each for each in found if re.search(r"\w", each.text)]


def rules_of(text: str, data: Dataset) -> list[Passage]:
    """The items of the list of rules: one under such a heading, or else one of whole sentences."""
    items = [each for each in passages(text) if each.marker and not data.is_label(each.term)]
    named = [each for each in items if RULES.search(each.heading)]
    worded = [each for each in items if not each.term and text.count(" ", each.start, each.end) >= 3]
    chosen = named or [each for each in worded if not re.search(r"(?i)output|format|example|step", each.heading)]
    return [each for each in chosen if each.heading == chosen[0].heading]


def with_rule(text: str, rule: str, data: Dataset) -> str:
    """Add a rule as the last item of the rules, or else as a sentence of the prose before the row and the formats."""
    rule = " ".join(re.sub(r"\A\s*(?:[-*+\u2022]|\d{1,3}[.)]) +", "", rule).split())
    if rules := rules_of(text, data):
        indent = min(len(each.marker) - len(each.marker.lstrip()) for each in rules)
        marker = [each.marker for each in rules if each.marker[indent:] == each.marker.lstrip()][-1]
        marker = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), marker)
        return f"{text[: rules[-1].end]}\n{marker}{rule}{text[rules[-1].end :]}"
    prose = [each for each in passages(text) if not each.marker]
    section = [each for each in prose if RULES.search(each.heading)] or [
        p for p in prose if p.heading == prose[0].heading
    ]
    ends = [end for each in section for _, end in each.sentences(text) if text[end - 1] not in ":}>"]
    row = re.search(rf"{SLOT}|\Z", text)
    if ends := [end for end in ends if row and end <= row.start()] or ends:
        before, after = text[: ends[-1]], text[ends[-1] :]
        return f"{before}{'.' * before[-1].isalnum()} {rule}{after}"
    return f"{text.rstrip()}\n\n{rule}{text[len(text.rstrip()) :]}"


def without(stretch: Stretch) -> str:
    """The whole text without a stretch, and without its bullet or its line if nothing else is left there."""
    head, newline, opening = stretch.before.rpartition("\n")
    rest, _, tail = stretch.after.partition("\n")
    if rest.strip() or (opening.strip() and not ITEM.fullmatch(opening)):
        return (
            stretch.before.rstrip(" ") + stretch.after
            if opening.strip()
            else stretch.before + stretch.after.lstrip(" ")
        )
    return re.sub(r"\n{3,}\Z", "\n\n", head + newline + "\n" * tail.startswith("\n") * bool(head)) + tail.removeprefix(
        "\n"
    )
