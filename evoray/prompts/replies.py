"""What a model wrote, cleaned of everything that is not the thing asked for, or rejected with a reason."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evoray.data.dataset import Dataset, Row
from evoray.llm.chat import NO_ROOM, Reply
from evoray.prompts.instruction import SLOT, heading, slots_in
from evoray.prompts.matching import match_label
from evoray.search.interfaces import Rejected


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


THOUGHTS = _pattern(r"(?s)\A.*</(?:think|thinking|reasoning)>")
OPEN_THOUGHT = _pattern(r"<(?:think|thinking|reasoning)>")
SCORE = r"(?:accuracy|rouge-?\w*|perplexity|performance|length)\W{0,3}\d[\d.]*%?|\d[\d.]*% accuracy"
SCORES = rf"(?:scores?\W*)?(?:(?>{SCORE}|\d+ characters)[ ,;.]*+)+"

# Removed in this order, unless a parent has the same: it is then part of the user's own wording.
WRAPPING = [
    _pattern(r"\A(?:sure|certainly|of course|absolutely|okay|ok|got it|understood)\b(?: thing)?[!.,:]\s*"),
    _pattern(r"\Ai(?: can|(?:'d|'m| would be| am)(?: be)? (?:happy|glad) to) help\b[^.!\n]*[.!\n]\s*"),
    _pattern(r"\A(?:here|below)(?:'s|\u2019s| is| are| you go)\b[^:\n.?]*(?::|\.?\n\n)\s*"),
    _pattern(r"\A(?:here|below)(?:'s|\u2019s| is)\b[^:\n.?]* (?:version|instruction|rewrite)\.\n"),
    _pattern(r"(?s)\n\W*note\W+i\b.*"),
    _pattern(r"(?s)\n\W*(?:this (?:new |revised |rewritten )?(?:version|instruction|rewrite|prompt)|explanation)\b.*"),
    _pattern(r"(?s)(?<=[.!?\n\"])\s*(?:let me know if you|(?:i )?hope this helps|would you like (?:me|another))\b.*"),
    _pattern(rf"(?m)^[-*( ]*{SCORES}\)?$"),
    _pattern(rf"\s*[(\[]{SCORES}[)\]]"),
    _pattern(
        r"\A[#* ]*(?:\w+ ){0,2}(?:instruction|prompt|version|rewrite|example|request)(?: [AB]| is| would be)?\**:\**\s*"
    ),
    _pattern(r"\A[#* ]*(?:revised|rewritten|improved)\**:\**\s*"),
    _pattern(r"(?m)^```\w*$|</?(?:instruction|prompt|answer)>"),
]
QUOTED = re.compile(r'(?s)"([^"]*)"|\u201c([^\u201c]*)\u201d|`([^`]*)`|\*\*([^*]*)\*\*|\'([^\']*)\'')
FLAWS = {
    "reasoning": _pattern(
        r"\A(?:so,? )?(?:let me|let's (?:see|think)|hmm|the user|(?:first, )?(?:i|we) (?:need|should))\b"
    ),
    "refusal": _pattern(r"\A(?:i(?:'m|\u2019m| am) (?:sorry|unable)|sorry|i can(?:not|'t|\u2019t)|as an ai)\b"),
    "commentary": _pattern(r"\b(?:this|the) (?:\w+ )?instruction\b"),
    "echoed scores": _pattern(SCORE),
    "several versions": _pattern(r"(?m)\A\W*(?:option |version )?1[.):]|^\W*instruction(?: [AB])?:|\A[-*] .*\n[-*] "),
    "several paragraphs": _pattern(r"\n\s*\n"),
}
REWRITING = _pattern(r"\b(?:shorte[nr]|(?:re|para)(?:writ|phras|word)\w*|fewer words)\b")
"""Such talk is about the instruction, unless rewriting is the task."""


def without_thoughts(text: str) -> str:
    """What a reasoning model said after thinking: nothing, if it never finished."""
    visible = THOUGHTS.sub("", text)
    return OPEN_THOUGHT.split(visible)[0].strip()


def visible(reply: Reply) -> Reply:
    """Without its thoughts. A reply that was cut off among them has failed."""
    text = without_thoughts(reply.text)
    return replace(reply, text=text, failure=reply.failure or (NO_ROOM if reply.cut_off and not text else None))


def clean(reply: Reply, parents: Sequence[str] = ()) -> str:
    if reply.failure:
        raise Rejected(reply.failure)
    if reply.cut_off:
        raise Rejected("cut off")
    text = without_thoughts(reply.text.replace("\r\n", "\n"))
    if not text and OPEN_THOUGHT.search(reply.text):
        raise Rejected("reasoning")
    for wrapping in WRAPPING:
        if not any(wrapping.search(parent) for parent in parents):
            text = wrapping.sub("", text).strip()
    if quoted := QUOTED.fullmatch(text):
        text = quoted[quoted.lastindex or 0].strip()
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


def example_in(reply: Reply, data: Dataset) -> Row:
    """One example, written as `Column: value` lines in the columns' order."""
    columns = [*data.inputs, data.target]
    lines = r"\s*\n".join(rf"\**{re.escape(heading(column))}\**:\**[ \t]*(\S.*)" for column in columns)
    match = re.search(lines, clean(reply, [f"{heading(columns[0])}:"]), re.IGNORECASE)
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
