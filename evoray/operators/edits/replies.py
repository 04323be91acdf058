"""From an operator's reply to the new text. Fences and chatter are left behind, and nothing is run."""

import re
import textwrap

from evoray.backends.chat import Reply
from evoray.operators.edits.regions import START, frame_of, is_program, regions_of, suffix_of, with_regions
from evoray.operators.text.replies import after_thoughts, instruction_in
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
    new = _applied(old, edits) if (edits := EDIT.findall(said)) else _in_frame(old, _whole(old, said))
    if EDIT_MARK.search(new) and not EDIT_MARK.search(old):
        raise Rejected("malformed edit")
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
    """Of several blocks, the one that shares most with the old text, such as the code and not an example of its use."""
    if blocks := [each for each in _blocks(said) if each.strip()]:
        words = set(re.findall(r"\w+", old))
        new = [each for each in blocks if each.strip() != old.strip()] or blocks
        return max(new, key=lambda each: (len(words.intersection(re.findall(r"\w+", each))), len(each)))
    if re.search("```|~~~", said):
        raise Rejected("unclosed or empty code block")
    return said if is_program(old) else instruction_in(Reply(said), [old])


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
        return with_regions(old, regions_of(new))
    outside = {line for line in frame_of(old).splitlines() if re.search(r"\w", line)}.difference(
        *(each.splitlines() for each in regions_of(old))
    )
    if outside.intersection(new.splitlines()):
        raise Rejected("lost a marker")
    return with_regions(old, [textwrap.indent(textwrap.dedent(new), _indent(regions_of(old)[0])).rstrip("\n") + "\n"])
