"""Where in a prompt a new rule goes."""

import re

from evoray.data.dataset import Dataset
from evoray.prompts.genome import descriptions_of, evolving
from evoray.prompts.passages import BULLET, KEY, SLOT, Passage, ends_a_sentence, passages
from evoray.search.candidates import Genome

RULES = re.compile(
    r"(?i)rule|guid|instruction|constraint|requirement|polic|criteri|tips|notes|regel|r\u00e8gle|regla|\u89c4\u5219"
)
OTHER_SECTIONS = re.compile(r"(?i)output|format|example|step")
AFTER_AN_ITEM = re.compile(r"[ \t]*+(?:\s*\Z|\n\s*+(?:</|#)|\n\n++(?![\s`~{\[|]))")
"""What may follow the last item of a list, and is then no part of it."""


def homes_of_rules(genome: Genome, data: Dataset) -> list[str]:
    """The texts that a new rule may go into: any part of a program, a chat's message of rules, or a description."""
    texts = {name: text for name, text in evolving(genome).items() if name not in descriptions_of(genome)}
    if "messages" not in genome:
        return list(texts)
    with_prose = [name for name, text in texts.items() if passages(text)]
    return [
        *([name for name in with_prose if _rules_of(texts[name], data)] or with_prose)[:1],
        *descriptions_of(genome),
    ]


def with_rule(text: str, rule: str, data: Dataset) -> str:
    """Add a rule to the list of rules, or else to the prose before the row, or else as a paragraph at the end."""
    rule = " ".join(re.sub(rf"\A{BULLET}", "", rule.strip()).split())
    if rules := _rules_of(text, data):
        return _with_item(text, rules, rule)
    if (end := _end_of_prose(text)) is not None:
        stop = "." if text[end - 1].isalnum() else ""
        return f"{text[:end]}{stop} {rule}{text[end:]}"
    return f"{text.rstrip()}\n\n{rule}{text[len(text.rstrip()) :]}"


def _rules_of(text: str, data: Dataset) -> list[Passage]:
    """The items of the list of rules: one under such a heading, or else one of whole sentences."""
    items = [each for each in passages(text) if each.marker and not data.is_label(each.term)]
    items = [each for each in items if not OTHER_SECTIONS.search(each.heading + each.marker)]
    named = [each for each in items if RULES.search(each.heading + each.marker)]
    sentences = (each for each in items if not each.term and not each.closing)
    chosen = named or [each for each in sentences if text.count(" ", each.start, each.end) >= 3]
    return [each for each in chosen if each.heading == chosen[0].heading]


def _with_item(text: str, rules: list[Passage], rule: str) -> str:
    """The rule comes last, unless the last item leads on to a block of its own. It then comes before that item."""
    last = min(reversed(rules), key=lambda each: len(each.marker) - len(each.marker.lstrip()))
    following = re.sub(r"\d+(?=[.)])", lambda number: str(int(number[0]) + 1), last.marker)
    end, start = rules[-1].end + len(rules[-1].closing), last.start - last.lead
    if AFTER_AN_ITEM.match(text, end) and text[end - 1] != ":":
        return f"{text[:end]}\n{following}{rule}{last.closing}{text[end:]}"
    return f"{text[:start]}{rule}{last.closing}\n{following}{text[start:]}"


def _end_of_prose(text: str) -> int | None:
    """The end of a whole sentence in the section of the rules, or else in the first. A line of data has none."""
    prose = [each for each in passages(text) if not each.marker and not OTHER_SECTIONS.search(each.heading)]
    prose = [each for each in prose if each is prose[0] or not re.compile(KEY).match(text, each.start)]
    named = [each for each in prose if RULES.search(each.heading)]
    section = named or [each for each in prose if each.heading == prose[0].heading]
    ends = [end for each in section for start, end in each.sentences(text) if ends_a_sentence(text[start:end])]
    # An opening line may lack its full stop, if it stands alone.
    if not ends and section and text[(end := section[0].end) - 1].isalnum() and AFTER_AN_ITEM.match(text, end):
        return end
    row = next(re.finditer(rf"{SLOT}|\Z", text)).start()
    return max((end for end in ends if end <= row), default=max(ends, default=None))
