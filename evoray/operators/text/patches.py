"""A capable operator's reply to its brief, read and applied to the prompt."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from evoray.backends.chat import Reply
from evoray.data.dataset import Row
from evoray.operators.text import replies
from evoray.operators.text.brief import CLOSE, OPEN
from evoray.operators.text.editing import Editor
from evoray.prompts.genome import texts_of
from evoray.prompts.instruction import slots_in
from evoray.prompts.passages import ITEM, ends_a_sentence
from evoray.prompts.placing import with_rule
from evoray.prompts.structure import Stretch, fixed_spans, keeps_fixed
from evoray.search.candidates import Genome
from evoray.search.operators import Child, Rejected

ELEMENT = re.compile(r"(?s)<(reason|add|old|new)>(.*?)</\1>|<(new) ?/>")
LONGEST_REASON, MOST_PLACES = 500, 20
LONGEST_BARE_RULE = 400
"""A reply without tags that is longer than this is taken for talk, and not for a rule."""


def applied(reply: Reply, genome: Genome, names: Sequence[str], editor: Editor, rows: Sequence[Row] = ()) -> Child:
    """The child that a reply proposes for the texts with these `names`, of which the first takes any new rule."""
    reply = replace(reply, text=re.sub(f"[{OPEN}{CLOSE}]", "", replies.after_thoughts(reply)))
    elements = [(each[1] or each[3], (each[2] or "").strip()) for each in ELEMENT.finditer(reply.text)]
    reasons, edits = [text for tag, text in elements if tag == "reason"], [e for e in elements if e[0] != "reason"]
    texts = {name: texts_of(genome)[name] for name in names}
    if not elements:
        texts[names[0]] = _from_bare_text(reply, texts[names[0]], editor)
    old = None
    for tag, text in edits:
        if tag == "add":
            texts[names[0]] = with_rule(texts[names[0]], text, editor.data) if text else texts[names[0]]
        elif tag == "new":
            texts |= _replacing(old, text, texts, editor) if old else {names[0]: _padded_like(texts[names[0]], text)}
        old = text if tag == "old" else None
    child = genome
    for name, text in texts.items():
        if text == texts_of(genome)[name]:
            continue
        if not re.search(r"\w", text):
            raise Rejected("empty")
        if replies.copies_a_row(text, [texts_of(genome)[name]], [*rows, *genome["examples"]], editor.data):
            raise Rejected("copies a row")
        child = editor.checked(child, name, text)
    if child == genome:
        raise Rejected("no change")
    return Child(child, " ".join(reasons[-1].split())[:LONGEST_REASON] if reasons else None)


def _padded_like(old: str, new: str) -> str:
    """A whole new text ends with the line breaks of the old one, which a reply cannot show."""
    return new + old[len(old.rstrip()) :]


def _replacing(old: str, new: str, texts: dict[str, str], editor: Editor) -> dict[str, str]:
    """Put `new` in place of the first occurrence of `old` that is not fixed, and return the text that has changed."""
    pattern, edits = re.compile(r"\s+".join(map(re.escape, old.split()))), []
    for name, text in texts.items():
        for found in islice(pattern.finditer(text), MOST_PLACES):
            edits.append((name, _edited(Stretch(text[: found.start()], found[0], text[found.end() :]), new)))
    if not edits:
        raise Rejected("names no passage of the prompt")
    allowed = ((name, text) for name, text in edits if keeps_fixed(texts[name], text, editor.protected, editor.data))
    return dict([next(allowed, edits[0])])


def _edited(old: Stretch, new: str) -> str:
    """An item's bullet may be copied with it, or be left out of its new wording."""
    bullet, had = ITEM.match(new), ITEM.match(old.text)
    if bullet and not had and ITEM.fullmatch(old.before.rpartition("\n")[2]):
        new = new[bullet.end(1) :]
    return old.before + (had[1] if had and not bullet else "") + new + old.after if new else old.removed()


def _from_bare_text(reply: Reply, old: str, editor: Editor) -> str:
    """A model that ignores the form writes the whole new text, or else a rule."""
    text, data = replies.definition_in(reply, [old], editor.data, keeps_slots=False), editor.data
    if keeps_fixed(old, text, editor.protected, data) and slots_in(text, data) >= slots_in(old, data):
        return _padded_like(old, text)
    lines = (old[start:end] for start, end in fixed_spans(old, editor.protected, data))
    if "\n" in text or len(text) > LONGEST_BARE_RULE or any(line in text for line in lines if " " in line.strip()):
        raise Rejected("changes a fixed part")
    if not ends_a_sentence(text):
        raise Rejected("no change")
    return with_rule(old, text, data)
