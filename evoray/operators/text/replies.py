"""An operator model's reply, cleaned of the chat around the text that was asked for, or rejected with a reason."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

from evoray.backends.chat import Reply
from evoray.data.cells import THOUGHT, with_think_tags
from evoray.data.dataset import Dataset, Row
from evoray.data.scripts import word_count, words_of
from evoray.matching.labels import match_label
from evoray.prompts.instruction import SLOT, heading, slots_in
from evoray.search.operators import Rejected

COPIED_WORDS = 7
SCORE = r"(?:accuracy|rouge-?\w?)\W{0,3}(?:\d{1,3}%|0\.\d+)|perplexity\W{0,3}\d[\d.]*|\d{1,3}% accuracy"
MORE_SCORES = rf"(?:\W{{1,4}}(?:{SCORE}|length\W{{1,3}}\d+|\d+ characters))"
NEW = r"(?:new|re(?:vised|written|fined)|improved|updated|short(?:er|ened)|combined|better|clearer|more \w+)"
TEXT = r"(?:instruction|prompt|version|rewrite|wording)"
HERE_IS = r"\b(?:here|below)(?:['\u2019]s| is)"
EDITED = r"(?:added|removed|changed|kept|made|shortened|rewrote|reworded|replaced|combined|simplified|clarified|left)\b"
CHANGES = r"(?:what (?:i )?changed|key changes|changes made|why (?:this|it) (?:works|is better))"
REMARK = (
    rf"(?:i(?:'ve| have)? {EDITED}|this (?:{NEW} )?{TEXT} (?:keeps|adds|removes|combines|retains|uses fewer)\b"
    rf"|(?:it|this|(?:this|the) (?:{NEW} )?{TEXT}) is (?:shorter|clearer|more concise)(?:[.,]| and| than))"
)
"""How an operator begins to talk about its own edit."""

OPENING_THOUGHTS = (
    rf"(?s)\A\s*<({THOUGHT})>.*?</\1>|\A(?:(?!<{THOUGHT}>).)*?(?:(?<![ `\"'])</{THOUGHT}>|</{THOUGHT}>\n\n)"
)

# A leftover remark costs a few tokens, but a wrong cut ruins a prompt, so the patterns are narrow. A lead-in before a
# {placeholder} is part of the prompt. In this order, each match is replaced by its group `text` or else by nothing.
WRAPPINGS = (
    # Thoughts at the start, and echoed scores.
    OPENING_THOUGHTS,
    rf" ?\((?:{SCORE}){MORE_SCORES}{{0,4}}\)|\n\W{{0,3}}(?:scores?|{SCORE}){MORE_SCORES}{{1,4}}\Z",
    # Courtesies, lead-ins and headings before the instruction.
    r"\A(?:sure(?: thing)?|certainly|of course|absolutely|okay|got it|understood)(?:[!.]|,(?= i\b| here))",
    r"\Ai(?: can|(?:'d|'m| would| am)(?: be)? (?:happy|glad) to) help(?: with that)?[.!]|\Ahere you go[:.!]",
    rf"\A.{{0,200}}?{HERE_IS} (?:an?|the|my|your) (?:(?:{NEW},? (?:and )?){{1,2}}(?:{TEXT}|one)|sentence to add)\b"
    rf"(?:(?: of \w+ {TEXT})?\.?\n|[^.:\n]{{0,80}}:)\s*+(?!{{)",
    rf"\A{HERE_IS} (?:the|your) instruction\b[^.:\n]{{0,60}}:\s*+(?!{{)",
    rf"\A[#* ]*(?:(?:the|my) )?(?:(?:(?:{NEW}|final) ){{0,2}}(?:{TEXT}|request)(?: [AB]| is| would be)?|revised)"
    rf"\**:\**+\s*+(?!{{)|\A[#* ]*{NEW} {TEXT}\**\n\s*+(?!{{)",
    # Remarks after the instruction, unless a colon introduces them as an example.
    rf"(?s)(?<![:\n])\n\n(?:---\s+)?[#*( ]*(?:{CHANGES}\W+{EDITED}|(?:{CHANGES}|note|explanation)\W+{REMARK}).*",
    rf"(?<![:\n])\n\n{REMARK}[^\n:=>\u2192]*(?<=[.!])\Z",
    r"(?<![:\n])\n+(?:let me know if you(?: want|'d like| would like)|(?:i )?hope this helps|would you like me)\b.*\Z",
    # Fences, tags and quotation marks around the instruction.
    rf"(?s)\A(`{{3,}})(?:\w*text|markdown|md)?\n(?=[^`]*\w \w+ \w)(?P<text>.*)\n\1\s+[#*]*"
    rf"(?:(?:it|this)\b(?! is an? )|i(?:'ve| have)? {EDITED}|{CHANGES})[^`{{]*\Z",
    r"(?s)\A(`{3,})\w*\n(?P<text>(?:\1\w+\n.*?\1|(?!\1).)*+)\1\Z",
    r"(?s)\A<((?:new_)?instruction|prompt|answer)>(?P<text>(?:(?!</\1>).)*)</\1>\Z",
    r"(?s)\A(\*\*|[\"'`])(?P<text>(?:(?!\1).)*)\1\Z",
    r"\A\u201c(?P<text>[^\u201c]*)\u201d\Z",
)
FLAWS = {
    "reasoning": rf"\A(?:<{THOUGHT}>|hmm|let(?: me|'s) see\b|let me think|(?:okay|ok), (?:so|the (?:user|task)|let)\b"
    r"|(?:the user (?:wants|is asking) me|(?:first, )?i need) to (?:re(?:write|phrase|word)|shorten|improve)\b)",
    "refusal": r"\A(?:i(?:['\u2019]m| am) sorry|sorry,|as an ai\b[^,\n]*, i\b|(?:unfortunately,? )?"
    r"i(?: can(?:not|['\u2019]t)|(?:['\u2019]m| am) unable to) (?:help|assist|comply|do|provide|fulfil|(?:re)?write))",
    "commentary": rf"\A(?:this|the) (?:\w+ )?instruction (?:is|asks|means|says|can be|should)\b|the {NEW} instruction",
    "echoed scores": r"\b(?:accuracy|rouge) \d\d?%|\bperplexity \d+\.\d",
    "several versions": r"(?m)\A(?:\W{0,9}(?:option|version) \d\W{1,6}+.*[.?]\"?$){2,9}\Z|^\W{0,9}instruction [AB]:"
    r"|\Ahere are [\w ]{1,30}(?:versions|rewrites):",
}
"""The patterns of replies that are no instruction, by the reason for which they are rejected."""
REWRITING = re.compile(
    r"(?i)\A(?:please )?(?:shorten|(?:re|para)(?:write|phrase|word))\b|\bin fewer words\b"
    rf"|(?<!not )(?<!never )\b(?:shorten|(?:re|para)(?:write|phrase|word)) (?:it|this|the {TEXT})\b"
)
"""Talk of rewriting, which echoes the operator's own request where the task is to classify."""


def after_thoughts(reply: Reply) -> str:
    """A whole reply's text after its opening thoughts. Such tags further on are words of the prompt that it writes."""
    if reply.failure or reply.cut_off:
        raise Rejected(reply.failure or "cut off")
    text = with_think_tags(reply.text.replace("\r\n", "\n"))
    text = re.sub(OPENING_THOUGHTS, "", text, count=1, flags=re.I).strip()
    if re.match(rf"(?i)<{THOUGHT}>", text):
        raise Rejected("reasoning")
    return text


def clean(reply: Reply, parents: Sequence[str] = ()) -> str:
    """The reply's text without its wrappings. One that a parent has too is the user's own wording, and stays."""
    if reply.failure or reply.cut_off:
        raise Rejected(reply.failure or "cut off")
    text = reply.text.replace("\r\n", "\n").strip()
    for wrapping in (re.compile(source, re.I) for source in WRAPPINGS):
        if is_new(wrapping, text, parents):
            text = wrapping.sub(lambda found: found.groupdict().get("text", ""), text).strip()
    if not any(character.isalnum() for character in text):
        raise Rejected("empty")
    return text


def is_new(pattern: re.Pattern[str], text: str, parents: Sequence[str]) -> bool:
    return bool(pattern.search(text)) and not any(pattern.search(parent.strip()) for parent in parents)


def instruction_in(reply: Reply, parents: Sequence[str]) -> str:
    text = clean(reply, parents)
    for reason, flaw in FLAWS.items():
        if is_new(re.compile(flaw, re.I), text, parents):
            raise Rejected(reason)
    return text


def definition_in(reply: Reply, parents: Sequence[str], data: Dataset, keeps_slots: bool = True) -> str:
    """A new definition that keeps its first parent's `{slots}`, and invents none that no column would fill."""
    text = instruction_in(reply, parents)
    if data.labels and is_new(REWRITING, text, parents):
        raise Rejected("commentary")
    slots = slots_in(text, data)
    if keeps_slots and parents and not slots >= slots_in(parents[0], data):
        raise Rejected("lost placeholder")
    if slots.difference(data.inputs, *(SLOT.findall(parent) for parent in parents)):
        raise Rejected("unknown placeholder")
    return text


def copies_a_row(text: str, parents: Sequence[str], rows: Iterable[Row], data: Dataset) -> bool:
    """Whether a text has a stretch of a row's words that none of its parents has."""
    new = _stretches(text).difference(*map(_stretches, parents))
    return any(not new.isdisjoint(_stretches(row[column])) for row in rows for column in data.inputs)


def _stretches(text: str) -> set[tuple[str, ...]]:
    """Each run of words in a text that is just long enough to count as a copy."""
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
    if not (match := re.search(lines, clean(reply, [f"{heading(columns[0], data)}:"]), re.I)):
        raise Rejected("not an example")
    example = {column: value.strip() for column, value in zip(columns, match.groups(), strict=True)}
    answer = match_label(example[data.target], data.labels) if data.labels else example[data.target]
    if answer is None:
        raise Rejected("unknown label")
    return example | {data.target: answer}


def numbers_in(reply: Reply, count: int) -> list[int]:
    """The positions, from 0, that a reply picks from a list numbered 1 to `count`."""
    picks = [int(number) - 1 for number in re.findall(r"(?<![\d.])\d{1,3}(?!\d|\.\d)", clean(reply))]
    if not picks or not all(0 <= pick < count for pick in picks):
        raise Rejected("not a choice")
    return list(dict.fromkeys(picks))
