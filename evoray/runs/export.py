"""A member's prompt or genome as files that need no evoray."""

import json

from evoray.runs.result import Member, Result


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


def _json(value: object) -> bytes:
    return f"{json.dumps(value, indent=1, ensure_ascii=False)}\n".encode()
