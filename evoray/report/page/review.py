"""What someone needs to approve a change: the diff against the start, its reasons, and scores by field and label."""

from collections.abc import Mapping, Sequence
from typing import Any

from evoray.report.changes import sentence_changes, word_changes
from evoray.report.view import View
from evoray.search.candidates import Candidate
from evoray.storage.result import Member

Counts = Mapping[str, Mapping[str, int]]
"""For each true label, how often each label was answered."""
WIDEST_MATRIX = 12
"""With more labels than this, a list of the most common confusions replaces the matrix."""


def texts_of(member: Member) -> list[tuple[str, str]]:
    """A member's prompt as titled texts, each of which can be copied alone."""
    if member.stages and not member.genome.get("share", 1):
        return []
    if member.template and member.template.messages:
        described = [pair for pair in (member.genome or {}).get("descriptions", {}).items() if pair[1]]
        return [*((each["role"], each["content"]) for each in member.template.messages), *described]
    whole = member.template.content if member.template else member.text
    return list(member.parts.items()) if member.parts else [("", whole)] if whole else []


def change(best: Member, start: Member, candidates: Sequence[Candidate]) -> dict[str, Any] | None:
    """The recommended prompt against the start, with the steps that led to it."""
    if best.id == start.id or best.text is None or start.text is None:
        return None
    by_id, steps, name = {each.id: each for each in candidates}, [], best.id
    while name in by_id and name != start.id:
        steps.append(by_id[name])
        name = next(iter(by_id[name].parents), "")
    removed, added = sentence_changes(start.text, best.text)
    return {"removed": removed, "added": added, "whole": word_changes(start.text, best.text), "steps": steps[::-1]}


def by_metric(view: View, best: Member, start: Member) -> list[tuple[str, ...]]:
    """Each test metric of a structured answer, with the start's value and the recommended member's."""
    names = [name for name in best.test if name.endswith(("accuracy", "f1", "validity", "fields"))]
    titles = {
        "accuracy": "all of the answer is right",
        "validity": "a program can read the reply",
        "fields": "mean of the fields",
    }
    rows = [
        (titles.get(n, n.replace("_", " ")), *(view.unit(n).show(m.test.get(n)) for m in (start, best))) for n in names
    ]
    return rows if {"validity", "accuracy"} <= set(names) else []


def by_label(best: Member, start: Member) -> list[dict[str, Any]]:
    """For each field of labels, both members' scores by label, and the recommended member's confusions."""
    tables = []
    for field, counts in (best.confusions or {}).items():
        before = (start.confusions or {}).get(field, {})
        answered = sorted({*counts, *(said for row in counts.values() for said in row)}, key=lambda s: (not s, s))
        wrong = [(n, true, said) for true, row in counts.items() for said, n in row.items() if said != true]
        table: dict[str, Any] = {"field": field, "answered": answered if len(answered) <= WIDEST_MATRIX + 1 else None}
        table |= {
            "labels": [
                (label, sum(counts[label].values()), _scores(before, label), _scores(counts, label)) for label in counts
            ]
        }
        tables.append(table | {"counts": counts, "commonest": sorted(wrong, reverse=True)[:15]})
    return tables


def _scores(counts: Counts, label: str) -> tuple[str, str]:
    """The recall and the precision of one label."""
    hits, rows = counts.get(label, {}).get(label, 0), sum(counts.get(label, {}).values())
    given = sum(row.get(label, 0) for row in counts.values())
    return f"{hits / rows:.2f}" if rows else "-", f"{hits / given:.2f}" if given else "-"
