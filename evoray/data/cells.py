"""Stored values as text, and names that match however they are typed."""

import datetime
import json
import re
import unicodedata

Table = list[dict[str, str]]
LARGEST_CELL = 1_000_000
"""In characters."""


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
