"""The text of a cell, and the lists, objects and answers that it may hold."""

import datetime
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

Table = list[dict[str, str]]
RETRIEVED = "evoray:retrieved"
"""The extra cell in which a row carries the examples and labels that were retrieved for it."""
LARGEST_CELL = 1_000_000  # characters
THOUGHT = r"(?:think|thinking|thought|reasoning|seed:think)"
THOUGHT_MARKS = {
    "<think>": (
        *("[THINK]", "\u25c1think\u25b7", "<|begin_of_thought|>", "<|START_THINKING|>", "<|channel>thought"),
        *("<|start|>assistant<|channel|>analysis<|message|>", "<|channel|>analysis<|message|>"),
    ),
    "</think>": (
        *("[/THINK]", "\u25c1/think\u25b7", "<|end_of_thought|>", "<|END_THINKING|>", "<channel|>"),
        *("<|channel|>final<|message|>", "assistantfinal"),
    ),
    "": ("<|begin_of_solution|>", "<|end_of_solution|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|return|>"),
}
"""Other model families' equivalents of each tag, and the markers around their answers."""
QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""


def cell(value: object) -> str:
    """A stored value as text. A list or an object becomes JSON, and a missing value becomes empty."""
    if value is None or value != value:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    nested = isinstance(value, bool | list | dict)
    text = json.dumps(value, ensure_ascii=False, default=str) if nested else str(value)
    if len(text) > LARGEST_CELL:
        raise ValueError(f"a cell has {len(text):,} characters, but the limit is {LARGEST_CELL:,}")
    # JSON can hold a lone surrogate (half an emoji), which tokenizers reject.
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\r\n", "\n").strip()


def folded(name: str) -> str:
    """Normalise a name for comparison: no case, extra spaces, final full stop, or the .0 that pandas adds to 1."""
    name = " ".join(unicodedata.normalize("NFKC", name).replace("\u200b", "").casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", name.removesuffix("."))


def with_think_tags(text: str) -> str:
    """The text with other reasoning markers replaced by `<think>` tags."""
    for tag, marks in THOUGHT_MARKS.items():
        for mark in marks:
            text = text.replace(mark, tag)
    # A server that drops special tokens leaves the name of the channel, with the first word joined to it.
    is_thought = text.startswith("analysis") and text[8:9].isupper() and " " in text
    return f"<think>{text}" if is_thought else text


def without_thoughts(text: str) -> str:
    """The text outside a model's reasoning. The closing tag may be missing, or the opening tag at the start."""
    parts = re.split(rf"(?i)<(/?){THOUGHT}>", with_think_tags(text))
    between = zip(["/", *parts[1::2]], parts[::2], [*parts[1::2], ""], strict=True)
    return "\n".join(part.strip() for before, part, after in between if before == "/" != after).strip()


def answer_in(text: str) -> str:
    """A true answer without the reasoning and the code fence that a model-written one may have."""
    return re.sub(r"(?s)\A```\w*\n((?:(?!```).)*)```\Z", r"\1", without_thoughts(text)).strip()


def structure_in(text: str) -> list[Any] | dict[str, Any] | None:
    """The JSON list or object that a cell holds, if it holds one."""
    try:
        return json.loads(text) if text.startswith(("[", "{")) else None
    except (ValueError, RecursionError):
        return None


def items_in(text: str) -> list[str] | None:
    """The items of a cell that holds a flat list: as JSON, or with single quotes, as pandas saves one."""
    value = structure_in(text)
    if isinstance(value, list):
        return None if any(isinstance(each, list | dict) for each in value) else list(map(cell, value))
    if re.fullmatch(rf"\[(?:(?:{QUOTED}),?\s*)+]", text):
        return [re.sub(r"\\(['\"\\])", r"\1", each[1:-1]) for each in re.findall(QUOTED, text)]
    return None


def members_in(text: str) -> list[str]:
    """The members of a cell that holds a set: a list, or names separated by commas, semicolons or bars."""
    items = items_in(text)
    return list(filter(None, map(str.strip, re.split(r"[,;|\u3001\uff0c]", text)))) if items is None else items


def text_of(row: Mapping[str, object], inputs: Sequence[str]) -> str:
    return "\n".join(cell(row.get(column)) for column in inputs)
