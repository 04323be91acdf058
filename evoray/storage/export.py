"""A member's prompt or genome, and the whole front, as files that need no evoray."""

import csv
import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evoray.backends.chat import one_of
from evoray.storage.result import Member, Result

VERDICT, PROMPT = "verdict.txt", "prompt.json"
RULE = "The answer is the label with the highest sum of its label_bias and the log-probability of its label_words."
BY_WHOLE_ANSWER = "That is the log-probability that the word is the whole answer."
BY_FIRST_TOKEN = (
    "That is the logarithm of the summed probabilities of the listed first tokens that begin the word, whatever their "
    "case and spaces. It is the lowest listed where none does, and at least -30. "
    "If no token begins any word, the answer is the reply's text."
)
SNIPPETS = Path(__file__).with_name("snippets")
ANSWERS, EXTRACTION = "evoray_answers", "matching.extraction"
ANSWERS_NEED = b"babel\nlark\nregex\n"
OWN_IMPORT = re.compile(r"from evoray\.([\w.]+) import")


def files_of(member: Member, result: Result) -> dict[str, bytes]:
    """`prompt.txt` is the single user message, or the text passed to a pipeline, or else all texts joined."""
    if member.text is None:
        return {"genome.json": json_bytes(member.genome)}
    prompt: dict[str, object]
    text, decoding = member.text, member.decoding or result.decoding or {}
    if template := member.template:
        text, messages = template.content, template.messages or [{"role": "user", "content": template.content}]
        prompt = {"messages": messages, "placeholders": template.placeholders}
        pieces = [(each["role"], each["content"]) for each in template.messages or ()]
    else:
        prompt = {"parts": member.parts} if member.parts else {"prompt": text}
        pieces = list((member.parts or {}).items())
    prompt |= (
        with_own_lines(decoding, member.text)
        | label_rule(member.label_words or {}, member.label_bias or {}, decoding)
        | {"member": member.id, "validation": member.validation, "test": member.test}
    )
    prompt |= {"genome": member.genome, "task": result.task} if result.task and member.genome else {}
    files = {"prompt.txt": text.encode(), PROMPT: json_bytes(prompt)}
    for number, (name, piece) in enumerate(pieces, start=1):
        files[f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', name)[:60]}.txt"] = piece.encode()
    request = decoding.get("request", {})
    files |= {f"{key}.json": json_bytes(request[key]) for key in ("tools", "response_format") if key in request}
    # The scores of a fine-tuned model are not those of the model that prompt.json names.
    if template and decoding and result.finetune in (None, "none"):
        files |= sending_code(decoding)
    return files


def with_own_lines(rules: Mapping[str, Any], instruction: str) -> dict[str, Any]:
    """Only the lines that evoray adds are dropped when empty. An input that the instruction places keeps its line."""
    if not (headings := rules.get("omit_line_if_empty")):
        return dict(rules)
    added = {column: None if f"{{{column}}}" in instruction else start for column, start in headings.items()}
    return {**rules, "omit_line_if_empty": added}


def label_rule(words: Mapping[str, str], bias: Mapping[str, float], decoding: Mapping[str, Any]) -> dict[str, object]:
    """Everything that label scoring needs: each label's word and offset, and the rule that picks the answer."""
    if not (labels := decoding.get("likeliest_of")):
        return {}
    words, request = {label: words.get(label, label) for label in labels}, decoding.get("request", {})
    is_held = one_of(labels).items() <= request.items()
    return {
        **({"request": request | one_of(list(words.values()))} if is_held else {}),
        "label_words": words,
        "label_bias": {label: bias.get(label, 0.0) for label in labels},
        "rule": f"{RULE} {BY_FIRST_TOKEN if 'request' in decoding else BY_WHOLE_ANSWER}",
    }


def sending_code(decoding: Mapping[str, object]) -> dict[str, bytes]:
    """`send.py` is the same few lines for every prompt: the user's text stays in prompt.json, where it is data."""
    kind = next(kind for kind in ("request", "generate", "likeliest_of") if kind in decoding)
    reading = "first_token" if "likeliest_of" in decoding else "content"
    pieces = {"request": [kind, reading, "answer"], "generate": ["load", kind, "answer"]}.get(kind, ["load", kind])
    script = "\n\n".join((SNIPPETS / f"{name}.txt").read_text() for name in ("fill", *pieces, "main"))
    return {"send.py": script.encode()} | (_answer_package() if "answer" in decoding else {})


def _answer_package() -> dict[str, bytes]:
    return package_of(ANSWERS, EXTRACTION) | {f"{ANSWERS}/requirements.txt": ANSWERS_NEED}


def package_of(name: str, first: str) -> dict[str, bytes]:
    """A copy of one of evoray's modules and all that it imports, so that the export and the search cannot disagree."""
    files, due = {f"{name}/__init__.py": b""}, [first]
    for module in due:
        source = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
        due += [each for each in dict.fromkeys(OWN_IMPORT.findall(source)) if each not in due]
        relative = OWN_IMPORT.sub(lambda found: f"from .{found[1].rpartition('.')[2]} import", source)
        files[f"{name}/{module.rpartition('.')[2]}.py"] = relative.encode()
    return files


def front_files(result: Result) -> dict[str, bytes]:
    rows = [_row(member, result) for member in result.front]
    table = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(name for row in rows for name in row)))
    table.writerow({name: _inert(name) for name in table.fieldnames})
    table.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    exported = {"objectives", "recommended", "baseline", "front", "confirmation", "gain", "unit"}
    front = result.model_dump(mode="json", include=exported)
    # Without a byte-order mark, Excel assumes a legacy encoding.
    return {"front.csv": text.getvalue().encode("utf-8-sig"), "front.json": json_bytes(front)}


def _row(member: Member, result: Result) -> dict[str, object]:
    row: dict[str, object] = {"id": member.id, "recommended": member.id == result.recommended}
    row |= {"generation": member.generation, "operator": member.operator}
    row |= {f"validation {name}": value for name, value in (member.objectives | member.validation).items()}
    for name, value in member.test.items():
        row[f"test {name}"] = value
        row |= zip((f"test {name} low", f"test {name} high"), (member.intervals or {}).get(name, ()), strict=False)
    if member.text is not None:
        return row | ({"model": member.task_model} if member.task_model else {}) | {"text": member.text}
    return row if member.genome is None else row | {"genome": json.dumps(member.genome, ensure_ascii=False)}


def _inert(value: object) -> object:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-=+@]", value) else value


def json_bytes(value: object) -> bytes:
    return f"{json.dumps(value, indent=1, ensure_ascii=False)}\n".encode()
