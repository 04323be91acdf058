"""From an operator's reply to the new text. Fences and chatter are left behind, and nothing is run."""

import re
import textwrap

from evoray.backends.chat import Reply
from evoray.operators.edits.regions import START, frame_of, is_program, regions_of, suffix_of, with_regions
from evoray.operators.text.replies import after_thoughts
from evoray.search.operators import Rejected

EDIT = re.compile(r"(?ms)^[ \t]*<{5,9} ?SEARCH[ \t]*\n(.*?)^[ \t]*={7}[ \t]*\n(.*?)^[ \t]*>{5,9} ?REPLACE")
EDIT_MARK = re.compile(r"(?m)^\s*(?:<{5,9} ?SEARCH|>{5,9} ?REPLACE)")
FENCE = re.compile(r"(?P<indent> {0,3})(?P<ticks>`{3,}|~{3,})(?P<language>[^`]*)")


def fenced(text: str, language: str = "") -> str:
    ticks = "`" * max([3, *(len(each) + 1 for each in re.findall(r"`{3,}", text))])
    return f"{ticks}{language}\n{text.removesuffix(chr(10))}\n{ticks}"


def edited(parent: str, reply: Reply) -> tuple[str, str]:
    """The new text, and what the reply says before it."""
    said, old = after_thoughts(reply), parent.replace("\r\n", "\n")
    edits = EDIT.findall(said)
    if not EDIT_MARK.search(old) and len(EDIT_MARK.findall(said)) != 2 * len(edits):
        raise Rejected("malformed edit")
    new = _applied(old, edits) if edits else _in_frame(old, _whole(old, said))
    new = new.rstrip("\n") + old[len(old.rstrip("\n")) :]
    if frame_of(new) != frame_of(old):
        raise Rejected("edit outside the marked region")
    if (is_program(old) or suffix_of(old) == ".json") and suffix_of(new) != suffix_of(old):
        raise Rejected("syntax error")
    reason, *rest = re.split(r"`{3}|~{3}|<{5}", said, maxsplit=1)
    return new.replace("\n", "\r\n") if "\r\n" in parent else new, reason.strip() if rest else ""


def _applied(text: str, edits: list[tuple[str, str]]) -> str:
    """Whole lines are matched first, then lines that differ in indentation, and then part of a line."""
    text = text.rstrip("\n") + "\n"
    for search, replacement in edits:
        lines = "".join(rf"[ \t]*{re.escape(line.strip())}[ \t]*\n" for line in search.splitlines())
        patterns = (f"^{re.escape(search)}", f"^{lines}", re.escape(search.removesuffix("\n")))
        matches = next(filter(None, (list(re.finditer(each, text, re.M)) for each in patterns)), [])
        if len(matches) != 1 or not search.strip():
            raise Rejected("edit matches several places" if matches else "edit matches nothing")
        [found] = matches
        if found.re.pattern == patterns[1]:
            replacement = re.sub(rf"(?m)^{_indent(search)}(?=.)", _indent(found[0]), replacement)
        elif not found[0].endswith("\n"):
            replacement = replacement.removesuffix("\n")
        text = text[: found.start()] + replacement + text[found.end() :]
    return text


def _indent(text: str) -> str:
    line = text.lstrip("\n")
    return line[: len(line) - len(line.lstrip(" \t"))]


def _whole(old: str, said: str) -> str:
    """Of several blocks, the first that is most like the old text, such as the code and not an example of its use.

    Without a block, only a parser can tell the new text from the words around it.
    """
    lines, words = said.split("\n"), set(re.findall(r"\w+", old))
    fences, inner = _fences(lines), _fences(old.split("\n"))
    if not fences and (is_program(old) or suffix_of(old) == ".json"):
        return said
    if inner and len(fences) > len(inner) and len({*fences.values(), *inner.values()}) == 1:
        # The reply has wrapped the text in the same fence that the text has within.
        return "".join(f"{line}\n" for line in lines[min(fences) + 1 : max(fences)])
    blocks = [each for each in _blocks(said) if each.strip()]
    if not blocks or (inner and set(fences.values()) <= set(inner.values())):
        raise Rejected("no whole code block")
    new = [each for each in blocks if each.strip() != old.strip()] or blocks
    return max(new, key=lambda e: (is_program(e) <= is_program(old), len(words.intersection(re.findall(r"\w+", e)))))


def _fences(lines: list[str]) -> dict[int, str]:
    return {place: found["ticks"] for place, line in enumerate(lines) if (found := FENCE.fullmatch(line.rstrip()))}


def _blocks(said: str) -> list[str]:
    """The outermost fenced blocks. Within one, a fence that names a language opens another."""
    blocks, lines, opened = [], list[str](), list[re.Match[str]]()
    for line in said.split("\n"):
        fence = FENCE.fullmatch(line.rstrip())
        if fence and opened and not fence["language"] and fence["ticks"].startswith(opened[-1]["ticks"]):
            first = opened.pop()
            if not opened:
                blocks.append("".join(each.removeprefix(first["indent"]) + "\n" for each in lines[1:]))
                lines = []
        elif fence and (not opened or fence["ticks"] == opened[-1]["ticks"]):
            opened.append(fence)
        if opened:
            lines.append(line)
    return blocks


def _in_frame(old: str, new: str) -> str:
    """Where the old text marks regions, only those are taken from the new one."""
    if START not in old:
        return new
    if START in new:
        # A line that the reply has left out does no harm, but its regions may rely on one that it has added.
        if {*map(str.strip, frame_of(new).split("\n"))} - {"", *map(str.strip, frame_of(old).split("\n"))}:
            raise Rejected("edit outside the marked region")
        return with_regions(old, regions_of(new))
    outside = {line for line in frame_of(old).splitlines() if re.search(r"\w", line)}.difference(
        *(each.splitlines() for each in regions_of(old))
    )
    if outside.intersection(new.splitlines()):
        raise Rejected("lost a marker")
    return with_regions(old, [textwrap.indent(textwrap.dedent(new), _indent(regions_of(old)[0])).rstrip("\n") + "\n"])
