"""Records from JSON files whose rows are not plain objects: SQuAD's articles, and rows that are lists."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

NO_ANSWER = "unanswerable"
"""The true answer to a question that its passage does not answer, as in SQuAD 2.0."""


def as_records(rows: Iterable[Any], columns: Sequence[str]) -> Iterator[Any]:
    """An object for each row. `columns` names the cells of a row that is a list."""
    for number, row in enumerate(rows, start=1):
        if isinstance(row, list):
            yield _named(row, number, columns)
        elif paragraphs := _paragraphs(row):
            yield from (_question(each, paragraph) for paragraph in paragraphs for each in paragraph["qas"])
        else:
            yield row


def without_offsets(value: Any) -> Any:
    """The accepted answers of a cell in either of SQuAD's layouts. Any other value stays as it is."""
    if isinstance(value, dict) and value.keys() == {"text", "answer_start"}:
        return value["text"] or [NO_ANSWER]
    if _are_objects_with(value, "text", "answer_start"):
        return [each["text"] for each in value]
    return value


def _named(row: list[Any], number: int, columns: Sequence[str]) -> dict[str, Any]:
    if not columns:
        raise ValueError(f"row {number} is a list. Name its items, as in 'data.columns=[text, label]'")
    if len(row) != len(columns):
        raise ValueError(f"row {number} has {len(row)} items, but there are {len(columns)} names in data.columns")
    return dict(zip(columns, row, strict=True))


def _paragraphs(row: Any) -> list[dict[str, Any]]:
    """The passages with their questions, where a row is one of SQuAD's articles, or one such passage."""
    paragraphs = row.get("paragraphs", [row]) if isinstance(row, dict) else None
    if not _are_objects_with(paragraphs, "context", "qas"):
        return []
    if not all(each["qas"] == [] or _are_objects_with(each["qas"], "question") for each in paragraphs or ()):
        raise ValueError("expected each of a paragraph's qas to be an object with a question")
    return paragraphs or []


def _question(question: dict[str, Any], paragraph: dict[str, Any]) -> dict[str, Any]:
    answers = [NO_ANSWER] if question.get("is_impossible") else question.get("answers") or None
    if _are_objects_with(answers, "text"):
        answers = [each["text"] for each in answers or ()]  # type: ignore[index]
    return {"context": paragraph["context"], "question": question["question"], "answers": answers}


def _are_objects_with(value: Any, *keys: str) -> bool:
    is_filled = isinstance(value, list) and bool(value)
    return is_filled and all(isinstance(each, dict) and each.keys() >= set(keys) for each in value)
