"""A member's prompt or genome, and the whole front, as files that need no evoray."""

import csv
import io
import json
import re

from evoray.storage.result import Member, Result

VERDICT = "verdict.txt"


def files_of(member: Member, result: Result) -> dict[str, bytes]:
    """`prompt.txt` is the one user message, or else the text that a pipeline was handed."""
    if member.text is None:
        return {"genome.json": _json(member.genome)}
    prompt: dict[str, object]
    if template := member.template:
        text = template.content
        prompt = {"messages": [{"role": "user", "content": text}], "placeholders": template.placeholders}
    else:
        text = member.text
        prompt = {"prompt": text}
    scores = {"member": member.id, "validation": member.validation, "test": member.test}
    return {"prompt.txt": text.encode(), "prompt.json": _json(prompt | (result.decoding or {}) | scores)}


def front_files(result: Result) -> dict[str, bytes]:
    rows = [_row(member, result) for member in result.front]
    table = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(name for row in rows for name in row)))
    table.writerow({name: _inert(name) for name in table.fieldnames})
    table.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    exported = {"objectives", "recommended", "baseline", "front", "confirmation", "gain", "unit"}
    front = result.model_dump(mode="json", include=exported)
    # Excel reads a file without a byte-order mark as one of an older encoding.
    return {"front.csv": text.getvalue().encode("utf-8-sig"), "front.json": _json(front)}


def _row(member: Member, result: Result) -> dict[str, object]:
    row: dict[str, object] = {"id": member.id, "recommended": member.id == result.recommended}
    row |= {"generation": member.generation, "operator": member.operator}
    row |= {f"validation {name}": value for name, value in (member.objectives | member.validation).items()}
    for name, value in member.test.items():
        row[f"test {name}"] = value
        row |= zip((f"test {name} low", f"test {name} high"), (member.intervals or {}).get(name, ()), strict=False)
    if member.genome is not None:
        return row | {"genome": json.dumps(member.genome, ensure_ascii=False)}
    return row if member.text is None else row | {"text": member.text}


def _inert(value: object) -> object:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-=+@]", value) else value


def _json(value: object) -> bytes:
    return f"{json.dumps(value, indent=1, ensure_ascii=False)}\n".encode()
