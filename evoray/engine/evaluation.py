"""Scoring a run's front on new rows. It has a folder and a journal of its own, so that no row is paid for twice."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from evoray.data.splits import with_new_test
from evoray.engine.archive import Archive
from evoray.engine.changes import changed_spec, check_comparable
from evoray.engine.evidence import commonest_label, gain_of, intervals_of
from evoray.engine.forecast import spending_in_words
from evoray.engine.run import Retest, Run
from evoray.engine.specs import definition_of, recorded_spec
from evoray.errors import InputError
from evoray.report.progress import Progress
from evoray.search.interfaces import Score, digest
from evoray.spec.common import ONLY_SET, Data
from evoray.spec.fields import Section
from evoray.spec.reading import merged, read_settings
from evoray.storage import folder as folders
from evoray.storage.result import Member, Result

EVALUATIONS = "evaluations"


class NewRows(Section):
    data: Data


def evaluate(run: Path, overrides: Mapping[str, Any], progress: Progress) -> Result:
    with closing(folders.read_journal(run)) as journal:
        saved, sets, facts = recorded_spec(journal.spec()), journal.sets(), journal.facts_of_the_models()
        candidates = {child.id: child for each in journal.generations() for child in each.children}
    searched, given = folders.read_result(run), {k: v for k, v in overrides.items() if k.partition(".")[0] == "data"}
    spec = changed_spec(saved, {key: value for key, value in overrides.items() if key not in given})
    check_comparable(saved, spec, scored=True)
    if not (definition := definition_of(spec.method)).for_new_rows:
        raise InputError(f"A run of {spec.method} is not scored on rows, so new ones tell nothing about it.")
    if searched.status == "running" or not (searched.front and searched.baseline):
        raise InputError(f"This run is {searched.status}, and has no settled front. `evoray resume` finishes it.")
    old, spec = next(iter(sets.values())), definition.for_new_rows(spec)
    known = {"inputs": old.inputs, "target": old.target} | saved.data.model_dump(include={"labels", "skip_labels"})
    new = read_settings(NewRows, merged({"data": known}, given)).data
    data = with_new_test(old, new, spec.seed)
    progress.data(data, ONLY_SET, ["test"])
    path = run / EVALUATIONS / f"{Path(new.path).stem[:40]}-{digest(data.splits['test'])[:8]}"
    again = " Those that are there are not paid for again, though the totals include them." * path.exists()
    progress.say(f"The scores go to {path}.{again}")
    # A member that the run had no reason to test is not tested here either.
    front = (each for each in searched.front if each.test or not searched.best.test)
    members = [candidates[name] for name in dict.fromkeys(m.id for m in (searched.best, searched.baseline, *front))]
    if spec.roles():
        spend = definition.workload(spec, {ONLY_SET: data}).row * len(members) * len(data.splits["test"])
        progress.say(spending_in_words(spend, spend, spec))
    with folders.opened(path) as folder:
        for name, value in facts.items():
            folder.journal.set_fact(name, folder.journal.fact(name, value))
        retest = Retest(run, members, partial(_findings, searched, new.path))
        return Run(spec, {ONLY_SET: data}, folder, progress, retest=retest).drive()


def _findings(searched: Result, source: str, archive: Archive) -> dict[str, Any]:
    def retested(member: Member) -> Member:
        test = tests.get(member.id, Score())
        caveats = {"test": dict(test.caveats)} if test.caveats else {}
        fresh = {"test": dict(test.values), "intervals": intervals_of(test), "caveats": caveats}
        return member.model_copy(update=fresh | {"unmatched": test.details.get("unmatched") or None})

    tests, start, metrics = archive.scores["test"], searched.baseline, [each.name for each in archive.objectives]
    assert start
    return searched.model_dump(exclude={"status", "error", "cap", "method", "usage"}) | {
        "evaluated": source,
        "rows": searched.rows | {"test": len(archive.context.data.splits["test"])},
        "objectives": archive.objectives,
        "baseline": retested(start),
        "front": list(map(retested, searched.front)),
        "baselines": {},
        "gain": gain_of(metrics, tests.get(searched.best.id), tests.get(start.id)),
        "commonest": commonest_label(archive.context.sets),
        "rejected": {},
    }
