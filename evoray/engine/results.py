"""From the archive to the result: its members with their intervals, the gain over the start, and the mistakes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from evoray.data.dataset import SPLITS, Dataset, commonest_label
from evoray.engine.archive import Archive
from evoray.search.candidates import Candidate, Score
from evoray.search.evidence import interval, lead
from evoray.search.recommendation import Recommendation
from evoray.search.trials import TEST_BLOCKS
from evoray.spec.common import Spec
from evoray.storage.result import Confirmation, Gain, Member, Mistake

SHOWN_CHARACTERS = 1000


def result_fields(archive: Archive) -> dict[str, Any]:
    """Until this process has test scores, an earlier one's tested members and verdict stand beside the front."""
    fields, earlier = _fields(archive) | archive.findings(), archive.context.earlier
    if archive.scores["test"] or not (earlier and earlier.front and earlier.best.test):
        return fields
    members = {each.id: each for each in (*fields["front"], *(each for each in earlier.front if each.test))}
    kept = ("baseline", "baselines", "recommended", "confirmation", "gain", "mistakes", "changes")
    return fields | {name: getattr(earlier, name) for name in kept} | {"front": list(members.values())}


def _fields(archive: Archive) -> dict[str, Any]:
    chosen, start, tests, sets = archive.recommended, archive.start, archive.scores["test"], archive.context.sets
    front = list(archive.front)
    if chosen and chosen.id not in {each.id for each in front}:
        front.append(chosen)
    validation = archive.scores["validation"].get(chosen.id if chosen else "", Score())
    has_rows = bool(sets) and "mistakes" in validation.details
    metrics = [archive.metric, *(each.name for each in archive.objectives)]
    rows = {split: sum(len(data.splits[split]) for data in sets.values()) for split in SPLITS}
    if start and start.id in tests and archive.context.journal.fact(TEST_BLOCKS):
        rows["test"] = tests[start.id].rows
    return {
        "rows": rows,
        "objectives": archive.objectives,
        "constraints": constraints_of(archive.context.spec),
        "baseline": start and _member(archive, start),
        "front": [_member(archive, each) for each in front],
        "recommended": chosen and chosen.id,
        "baselines": {name: _member(archive, each) for name, each in archive.baselines.items()},
        "confirmation": confirmation_of(archive.recommendation, str(archive.metric)),
        "gain": chosen and start and gain_of(metrics, tests.get(chosen.id), tests.get(start.id)),
        "commonest": commonest_label(sets) if has_rows else None,
        "mistakes": mistakes_of(validation, sets) if has_rows else None,
        "rejected": dict(archive.rejected.most_common()),
    }


def _member(archive: Archive, member: Candidate) -> Member:
    scores = {split: each.get(member.id, Score()) for split, each in archive.scores.items()}
    values = scores["validation"].values or scores["train"].values
    common: dict[str, Any] = {split: dict(score.values) for split, score in scores.items()}
    common["objectives"] = {each.name: values[each.name] for each in archive.objectives if each.name in values}
    common["train"] = common["train"] or None
    return Member(
        id=member.id,
        intervals=intervals_of(scores["test"]) if archive.metric else None,
        caveats={split: dict(score.caveats) for split, score in scores.items() if score.caveats},
        generation=member.generation,
        operator=member.operator,
        parents=list(member.parents),
        reason=member.reason,
        confusions=scores["test"].details.get("confusions") or None,
        **common | archive.describe(member),
    )


def constraints_of(spec: Spec) -> dict[str, dict[str, float]] | None:
    limits = {name: zip(("min", "max"), bounds, strict=True) for name, bounds in spec.limits().items()}
    return {name: {key: bound for key, bound in each if math.isfinite(bound)} for name, each in limits.items()} or None


def intervals_of(test: Score) -> dict[str, tuple[float, float]]:
    answered = {name: np.delete(each, list(test.unanswered)) for name, each in test.details.get("columns", {}).items()}
    found = {name: interval(column) for name, column in answered.items() if len(column) > 1}
    rates = test.details.get("win_rates", ())
    return found | {name: (max(0, low), min(1, high)) for name, (low, high) in found.items() if name in rates}


def gain_of(metrics: Sequence[str | None], best: Score | None, start: Score | None) -> Gain | None:
    """The paired gain on test, in the first of `metrics` that has a value for each row, or else in any that has."""
    if not (best and start and intervals_of(best) and intervals_of(start)):
        return None
    columns = best.details["columns"]
    metric = next(name for name in (*metrics, *columns) if name and name in columns)
    if not (gap := lead(best, start, metric)):
        return None
    bounds = {"mean": gap.mean, "low": gap.low, "high": gap.high}
    return Gain(metric=metric, within_noise=gap.low <= 0 <= gap.high, unanswered=gap.unanswered or None, **bounds)


def confirmation_of(recommendation: Recommendation | None, metric: str) -> list[Confirmation] | None:
    if recommendation is None:
        return None
    checks = []
    for each in recommendation.challenges:
        rest: Any = {"metric": metric, "tolerance": each.margin}
        rest |= asdict(each.lead) if each.lead else {}
        checks.append(Confirmation(member=each.member, rival=each.rival, passed=each.passed, **rest))
    return checks


def mistakes_of(validation: Score, sets: Mapping[str, Dataset]) -> list[Mistake]:
    """Validation rows, so that a user who acts on them leaves the test split unseen."""
    found = []
    for name, place, answer in validation.details.get("mistakes", ()):
        data = sets[name]
        row = {column: text[:SHOWN_CHARACTERS] for column, text in data.splits["validation"][place].items()}
        found.append(Mistake(truth=row.pop(data.target), inputs=row, answer=answer[:SHOWN_CHARACTERS]))
    return found
