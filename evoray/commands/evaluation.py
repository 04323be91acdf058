"""Scoring a run's front on new rows, or on another model.

An evaluation has its own folder and journal, so that no row is paid for twice.
"""

from collections.abc import Collection, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evoray.commands.searched import EVALUATION, Searched, of_a_run, of_an_export, with_stand_ins
from evoray.data.dataset import Dataset, Sets, commonest_label
from evoray.data.splits import with_new_test
from evoray.engine import fingerprint
from evoray.engine.archive import Archive
from evoray.engine.changes import changed_spec, changes, check_comparable, is_among
from evoray.engine.forecast import ceiling_in_words, spending_in_words
from evoray.engine.results import constraints_of, gain_of, intervals_of
from evoray.engine.run import Retest, Run
from evoray.engine.specs import definition_of, recorded_spec
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.report.progress import Progress
from evoray.search.candidates import Score, digest
from evoray.spec.common import ONLY_SET, Data, Spec
from evoray.spec.fields import Section
from evoray.spec.reading import flat, merged, read_settings
from evoray.storage import folder as folders
from evoray.storage.export import VERDICT
from evoray.storage.journal import Journal
from evoray.storage.result import Member, Result, Stage

EVALUATIONS = "evaluations"
OF_A_MODEL = ("model", "models", "scoring", "calibrate", "constrain")


class NewRows(Section):
    data: Data


def evaluate(run: Path, overrides: Mapping[str, Any], progress: Progress, checked: Collection[str] = ()) -> Result:
    """Where values are `checked` against limits, all rows are asked anew, since the model may have changed."""
    is_export = (run / EVALUATION).is_file()
    if not is_export and (run / VERDICT).is_file():
        raise InputError(f"{run} has no {EVALUATION}, which only a new export of a `prompt` run has. Give its run.")
    found = of_an_export(run) if is_export else of_a_run(run)
    if is_export and "data.path" not in dict(flat(overrides)):
        raise InputError("data.path is missing. An export has no rows of its own.")
    if found.result.front and (unknown := [name for name in checked if name not in found.result.best.validation]):
        raise InputError(f"This run measured {listed(list(found.result.best.validation))}, but not {unknown[0]!r}.")
    with TemporaryDirectory() if is_export or checked else nullcontext() as scratch:
        return _evaluate(run, found, overrides, progress, scratch)


def _evaluate(
    run: Path, found: Searched, overrides: Mapping[str, Any], progress: Progress, scratch: str | None
) -> Result:
    """With a `scratch` folder, the replies are not kept."""
    searched, saved, sets, facts, candidates = found.result, found.spec, found.sets, found.facts, found.candidates
    given = {key: value for key, value in overrides.items() if key.partition(".")[0] == "data"}
    spec, on_another = _spec_for(saved, {key: value for key, value in overrides.items() if key not in given})
    code, edits = fingerprint.fingerprint_of(spec), list(found.edits)
    if (run / folders.JOURNAL).exists():
        with closing(folders.read_journal(run)) as journal:
            edits += fingerprint.edits_since(journal, code, spec.ignore_edits)
    if chosen := str(dict(flat(given)).get("data.set") or ""):
        spec = _with_one_set(spec, chosen)
    spec = spec.for_new_rows()
    if searched.status == "running" or not (searched.front and searched.baseline):
        raise InputError(f"This run is {searched.status}, and has no final front yet. `evoray resume` finishes it.")
    measured = list(searched.best.validation)
    if unknown := [name for name in spec.limits() if name not in measured and ":" not in name]:
        raise InputError(f"constraints: this run measured {', '.join(measured)}, but not {unknown[0]}.")
    if not (overrides or edits or scratch):
        raise InputError("data.path is missing. Give new rows, or name another model with model.name.")
    data, source = _rows_for(saved, sets, chosen, given)
    progress.data(data, ONLY_SET, ["test"])
    model = spec.model.model_dump(include={"name", "max_tokens", "extra_body", "price"}) if on_another else {}
    asking = [model, spec.scoring, getattr(spec, "constrain", None)] if model else []
    key = digest(data.splits["test"], asking, chosen, spec.servers(), fingerprint.model_folders(spec))
    path = Path(scratch or run) / EVALUATIONS / f"{Path(source).stem[:40]}-{key[:8]}"
    if not scratch:
        progress.say(f"The scores go to {path}.")
    if path.exists():
        progress.say("Replies already saved there are not paid for again, though the totals include them.")
    if edits:
        progress.say(f"Note: {listed(edits, 5, 120)} changed after the search, so its validation scores are left out.")
    # A member that the run had no reason to test is not tested here either.
    front = (each for each in searched.front if each.test or not searched.best.test)
    shown = (searched.best, searched.baseline, *front, *_calibrated(searched).values())
    members = [candidates[name] for name in dict.fromkeys(each.id for each in shown)]
    if spec.roles():
        rows = len(members) * len(data.splits["test"])
        low, high = definition_of(spec.method).workload(spec, {ONLY_SET: data}).row_range()
        progress.say(spending_in_words(low * rows, high * rows, spec))
    if spec.ceiling():
        progress.say(ceiling_in_words(spec))
    with folders.opened(path) as folder:
        for name, value in facts.items():
            if not on_another or name.startswith("task:"):
                folder.journal.set_fact(name, folder.journal.fact(name, value))
        _forget_stale_scores(folder.journal, {**code, "constraints": digest(sorted(spec.limits()))}, spec)
        findings = partial(_findings, searched, source, model.get("name"), bool(model or edits))
        return Run(spec, {ONLY_SET: data}, folder, progress, retest=Retest(run, members, findings)).drive()


def _spec_for(saved: Any, settings: Mapping[str, Any]) -> tuple[Any, bool]:
    """The spec of the evaluation, and whether its model differs from the search's."""
    if not (on_another := saved.on_another_model(dict(flat(settings)))):
        check_comparable(saved, spec := changed_spec(saved, settings), scored=True)
        return spec, False
    changed = changes(saved, spec := recorded_spec(on_another))
    own = {key: changed[key] for key in changed if not is_among(key, OF_A_MODEL)}
    check_comparable(saved, changed_spec(saved, own), scored=True)
    return spec, True


def _rows_for(saved: Any, sets: Sets, chosen: str, given: Mapping[str, Any]) -> tuple[Dataset, str]:
    """The run's data with the rows to score as its test split, and their source. By default the run's own test rows."""
    data, keys = sets[chosen or next(iter(sets))], {key for key, _ in flat(given)} - {"data.set"}
    reading = saved.data.keys_of(chosen) if chosen else saved.data.model_dump()
    known = {"inputs": data.inputs, "target": data.named_target}
    known |= {key: reading[key] for key in ("labels", "skip_labels")}
    if is_own := all(is_among(key, ["data.limit"]) for key in keys):
        known["path"] = reading["path"]
    new = read_settings(NewRows, merged({"data": known}, {**given, "data.set": None})).data
    if is_own:
        return replace(data, splits={**data.splits, "test": data.splits["test"][: new.limit.test]}), new.path
    data = with_new_test(data, new, saved.seed)
    return data if "train" in data.splits else with_stand_ins(data), new.path


def _forget_stale_scores(journal: Journal, code: fingerprint.Fingerprint, spec: Spec) -> None:
    """Drop scores that different code computed, so that they are recomputed from the recorded replies."""
    if fingerprint.edits_since(journal, code, spec.ignore_edits) or not journal.fact(fingerprint.FINGERPRINT):
        journal.forget_scores()
        journal.set_fact(fingerprint.FINGERPRINT, None)
        fingerprint.record(journal, code)


def _with_one_set(spec: Any, name: str) -> Any:
    """The spec with only the named entry of `data.sets`, whose columns, labels and prompt apply to the new rows."""
    if name not in (sets := getattr(getattr(spec, "data", None), "sets", {})):
        known = f"Its sets are {listed(list(sets))}" if sets else "It has no data.sets"
        raise InputError(f"data.set: the run has no set {name!r}. {known}.")
    return spec.model_copy(update={"data": spec.data.model_copy(update={"sets": {name: sets[name]}})})


def _calibrated(searched: Result) -> dict[str, Member]:
    """The only baseline that is rescored, so that the gain from calibration is not credited to the prompt."""
    return {name: each for name, each in searched.baselines.items() if name == "calibrated"}


def _findings(searched: Result, source: str, model: str | None, is_stale: bool, archive: Archive) -> dict[str, Any]:
    """Validation scores are left out if they are stale, because the model or the code has changed."""

    def retested(member: Member) -> Member:
        test = tests.get(member.id, Score())
        caveats = {"test": dict(test.caveats)} if test.caveats else {}
        fresh: dict[str, Any] = {"test": dict(test.values), "intervals": intervals_of(test), "caveats": caveats}
        fresh |= {name: test.details.get(name) or None for name in ("unmatched", "confusions", "label_bias")}
        fresh["stages"] = [Stage(**each) for each in test.details.get("stages", ())] or None
        objectives = {name: test.values[name] for name in metrics if name in test.values}
        if is_stale:
            fresh |= {"validation": {}, "objectives": objectives}
        moved: dict[str, Any] = {"task_model": None, "decoding": None}
        moved |= {"label_words": member.label_words if of_the_model.get("scoring") == "labels" else None}
        return member.model_copy(update=fresh | (moved if model else {}))

    tests, start, metrics = archive.scores["test"], searched.baseline, [each.name for each in archive.objectives]
    assert start
    of_the_model = {name: archive.findings().get(name) for name in ("scoring", "decoding", "unit") if model}
    return searched.model_dump(exclude={"status", "error", "cap", "method", "usage"}) | {
        **of_the_model,
        "evaluated_model": model,
        "evaluated": source,
        "constraints": constraints_of(archive.context.spec),
        "rows": searched.rows | {"test": len(archive.context.data.splits["test"])},
        "objectives": archive.objectives,
        "baseline": retested(start),
        "front": list(map(retested, searched.front)),
        "baselines": {name: retested(each) for name, each in _calibrated(searched).items()},
        "gain": gain_of(metrics, tests.get(searched.best.id), tests.get(start.id)),
        "commonest": commonest_label(archive.context.sets),
        "classifiers": None,
        "rejected": {},
    }
