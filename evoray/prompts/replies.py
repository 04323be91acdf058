"""What a model wrote, cleaned of everything that is not the thing asked for, or rejected with a reason."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from evoray.data.dataset import Dataset, Row
from evoray.data.scripts import word_count, words_of
from evoray.llm.chat import NO_ROOM, Reply
from evoray.prompts.instruction import SLOT, heading, slots_in
from evoray.prompts.matching.labels import match_label
from evoray.prompts.matching.texts import THOUGHT, THOUGHT_START, without_thoughts
from evoray.search.interfaces import Rejected


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


COPIED_WORDS = 7
THOUGHTS = _pattern(
    rf"(?s)\A\s*<({THOUGHT})>.*?</\1>|\A(?:(?!<{THOUGHT}>).)*?(?:(?<![ `\"'])</{THOUGHT}>|</{THOUGHT}>\n\n)"
)
"""A thought opens the reply, perhaps with only its closing tag. A prompt that speaks of such tags keeps them."""
SCORE = r"(?:accuracy|rouge-?\w{0,4}|perplexity)\W{0,3}\d[\d.]{0,9}%?|\d[\d.]{0,9}% accuracy"
SCORES = rf"(?:scores?\W{{0,3}})?(?:(?>{SCORE}|(?:performance|length)\W{{0,3}}[\d.]+|\d{{1,9}} characters)[ ,;.]*+)+"
NEW = r"(?:new|revised|rewritten|improved|updated|shorter|shortened|combined|final|better|refined|original)"
WORK = r"(?:instructions?|prompt|version|rewrite|wording)"
REMARK = (
    rf"(?:what (?:i )?changed|(?:key |summary of )?changes(?: made)?|why (?:this|it) (?:works|is better))[*:\n]"
    rf"|(?:note|explanation|rationale|reasoning)\W{{1,5}}(?:i\b|(?:this|the) (?:{NEW} )?{WORK}\b)"
    r"|i(?:'ve| have)? (?:added|removed|changed|kept|made|shortened|rewrote|reworded|replaced|combined|simplified)\b"
    rf"|(?:this (?:version|rewrite)|(?:this|the) {NEW} {WORK})\b"
    rf"|this {WORK} (?:is (?:more|less|\w+er)|keeps|adds|removes|combines|maintains|retains|uses fewer)\b"
)
"""How an operator begins to talk about the text that it has written."""

# Removed in this order, unless a parent has the same: it is then part of the user's own wording.
WRAPPING = [
    _pattern(r"\A(?:sure|certainly|of course|absolutely|okay|ok|got it|understood)\b(?: thing)?[!.,:]\s*"),
    _pattern(r"\Ai(?: can|(?:'d|'m| would be| am)(?: be)? (?:happy|glad) to) help\b[^.!\n]*[.!\n]\s*"),
    _pattern(
        r"\A(?:here|below)(?:'s|\u2019s| is| are)\b[^:\n.?]{0,80}"
        rf"\b(?:{WORK}|one|another(?: \w+)? example|sentence to add)\b[^:\n.?]{{0,60}}(?::|\.?\n)\s*|\Ahere you go\W+"
    ),
    _pattern(rf"(?s)\n[-*_#( \n]{{0,20}}(?:{REMARK}).*"),
    _pattern(r"(?s)(?<=[.!?\n\"]) ?(?:let me know if you|(?:i )?hope this helps|would you like (?:me|another))\b.*"),
    _pattern(rf"(?m)^[-*( ]{{0,9}}(?=scores?\b|{SCORE}){SCORES}\)?$"),
    _pattern(rf" ?[(\[](?=[^()]{{0,80}}(?:{SCORE})|\d+ characters[)\]]\Z){SCORES}[)\]]"),
    _pattern(rf"\A[#* ]*(?:(?:the|my|an?) )?(?:{NEW} ){{0,2}}(?:{WORK}|request)(?: [AB]| is| would be)?\**:\**\s*"),
    _pattern(r"\A[#* ]*(?:revised|rewritten|improved)\**:\**\s*"),
]
ENCLOSED = re.compile(
    r"(?s)(`{3,})\w*\n(?P<fenced>.*)\1|<(instruction|prompt|answer)>(?P<tagged>(?:(?!</\3>).)*)</\3>"
    r'|"([^"]*)"|\u201c([^\u201c]*)\u201d|`([^`]*)`|\*\*([^*]*)\*\*|\'([^\']*)\''
)
"""A fence, an element or quotation marks around the whole reply."""
FLAWS = {
    "reasoning": _pattern(
        r"\A(?:so,? )?(?:let me (?:see|think|try|start)|let's see|hmm|the (?:user (?:wants|is asking)|task is about)"
        r"|(?:first, )?(?:i|we) (?:need to|should) (?:re(?:write|phrase|word)|shorten|make|figure|think|come up))\b"
    ),
    "refusal": _pattern(r"\A(?:i(?:'m|\u2019m| am) (?:sorry|unable)|sorry|i can(?:not|'t|\u2019t)|as an ai)\b"),
    "commentary": _pattern(
        rf"\A(?:this|the) (?:\w+ )?instruction (?:is|asks|means|says|can be|should)\b|\bthe {NEW} instruction\b"
    ),
    "echoed scores": _pattern(SCORE),
    "several versions": _pattern(
        r"(?m)\A\W{0,9}(?:option|version) 1[.):]|^\W{0,9}instruction [AB]:|\Ahere are \w+ (?:\w+ )?(?:versions|options)"
    ),
}
REWRITING = _pattern(
    r"\A(?:please )?(?:shorten|(?:re|para)(?:write|phrase|word))\b|\bin fewer words\b"
    rf"|(?<!not )(?<!never )\b(?:shorten|(?:re|para)(?:write|phrase|word)) (?:it|this|the {WORK})\b"
)
"""Such talk is about the instruction, unless rewriting is the task."""


def visible(reply: Reply) -> Reply:
    """Without its thoughts. A reply that was cut off among them has failed."""
    text = without_thoughts(reply.text)
    return replace(reply, text=text, failure=reply.failure or (NO_ROOM if reply.cut_off and not text else None))


def clean(reply: Reply, parents: Sequence[str] = ()) -> str:
    if reply.failure:
        raise Rejected(reply.failure)
    if reply.cut_off:
        raise Rejected("cut off")
    text = THOUGHTS.sub("", reply.text.replace("\r\n", "\n"), 1).strip()
    if THOUGHT_START.match(text):
        raise Rejected("reasoning")
    for wrapping in WRAPPING:
        if not any(wrapping.search(parent) for parent in parents):
            text = wrapping.sub("", text).strip()
    if enclosed := ENCLOSED.fullmatch(text):
        text = enclosed[enclosed.lastindex or 0].strip()
    if not any(character.isalnum() for character in text):
        raise Rejected("empty")
    return text


def is_new(pattern: re.Pattern[str], text: str, parents: Sequence[str]) -> bool:
    return bool(pattern.search(text)) and not any(map(pattern.search, parents))


def instruction_in(reply: Reply, parents: Sequence[str]) -> str:
    text = clean(reply, parents)
    for reason, flaw in FLAWS.items():
        if is_new(flaw, text, parents):
            raise Rejected(reason)
    return text


def definition_in(reply: Reply, parents: Sequence[str], data: Dataset) -> str:
    """A new definition that keeps its first parent's `{slots}`, and invents none that no column would fill."""
    text = instruction_in(reply, parents)
    if data.labels and is_new(REWRITING, text, parents):
        raise Rejected("commentary")
    slots = slots_in(text, data)
    if parents and not slots >= slots_in(parents[0], data):
        raise Rejected("lost placeholder")
    if slots.difference(data.inputs, *(SLOT.findall(parent) for parent in parents)):
        raise Rejected("unknown placeholder")
    return text


def copies_a_row(text: str, parents: Sequence[str], rows: Iterable[Row], data: Dataset) -> bool:
    """Whether a text has a stretch of a row's words that none of its parents has."""
    new = _stretches(text).difference(*map(_stretches, parents))
    return any(not new.isdisjoint(_stretches(row[column])) for row in rows for column in data.inputs)


def _stretches(text: str) -> set[tuple[str, ...]]:
    words, found = words_of(text), set()
    sizes = list(map(word_count, words))
    for start in range(len(words)):
        totals = accumulate(sizes[start : start + 2 * COPIED_WORDS])
        if length := next((count for count, total in enumerate(totals, start=1) if total >= COPIED_WORDS), 0):
            found.add(tuple(words[start : start + length]))
    return found


def example_in(reply: Reply, data: Dataset) -> Row:
    """One example, written as `Column: value` lines in the columns' order."""
    columns = [*data.inputs, data.target]
    lines = r"\s*\n".join(rf"\**{re.escape(heading(column, data))}\**:\**[ \t]*(\S.*)" for column in columns)
    match = re.search(lines, clean(reply, [f"{heading(columns[0], data)}:"]), re.IGNORECASE)
    if not match:
        raise Rejected("not an example")
    example = {column: value.strip() for column, value in zip(columns, match.groups(), strict=True)}
    if data.labels:
        label = match_label(example[data.target], data.labels)
        if label is None:
            raise Rejected("unknown label")
        example[data.target] = label
    return example


def numbers_in(reply: Reply, count: int) -> list[int]:
    """The positions, from 0, that a reply picks from a list numbered 1 to `count`."""
    picks = [int(number) - 1 for number in re.findall(r"(?<![\d.])\d{1,3}(?!\d|\.\d)", clean(reply))]
    if not picks or not all(0 <= pick < count for pick in picks):
        raise Rejected("not a choice")
    return list(dict.fromkeys(picks))
