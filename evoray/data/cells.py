"""Stored values as text, and names that match however they are typed."""

import datetime
import json
import re
import unicodedata
from typing import Any

Table = list[dict[str, str]]
LARGEST_CELL = 1_000_000
"""In characters."""
QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""


def cell(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    nested = isinstance(value, bool | list | dict)
    text = json.dumps(value, ensure_ascii=False, default=str) if nested else str(value)
    if len(text) > LARGEST_CELL:
        raise ValueError(f"a cell has {len(text):,} characters, and may have {LARGEST_CELL:,}")
    # Half an emoji, which JSON can hold, is no valid text for a tokenizer.
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\r\n", "\n").strip()


def folded(name: str) -> str:
    """Without letter case, stray spaces or a last stop. pandas writes the label 1 as 1.0 once its column has a gap."""
    name = " ".join(unicodedata.normalize("NFKC", name).replace("\u200b", "").casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", name.removesuffix("."))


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
    """The members of a cell that holds a set: a list, or names between commas, semicolons or bars."""
    items = items_in(text)
    return list(filter(None, map(str.strip, re.split(r"[,;|\u3001\uff0c]", text)))) if items is None else items
