"""A stored score is used again only while all that decides it is the same."""

import sys
import textwrap
from importlib import invalidate_caches

import pytest

import evoray
from evoray.commands import sweeps
from evoray.engine.fingerprint import fingerprint_of
from evoray.engine.specs import read_spec, recorded_spec
from evoray.storage.sweep import TRIALS, Entry, Sweep
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, chance, spec_of, world
from tests.support import TEAMS, is_operator, is_probe, last_turn, served

SMALL = {"data.limit": {"validation": 16, "test": 16}, "population": 3, "generations": 1, "examples": 0}
METRIC = """
import functools, re
import weighing
from weighing import Scale

FLOOR, STOPS, LOG, EXTRA = 0.0, {"a": re.compile("y" * 300 + "x"), "b": {(1, 2)}}, [], {}
calls = 0

@functools.cache
def tidy(text):
    return text.lower().strip(".")

def score(answer, row, bonus=0):
    global calls
    calls += 1
    LOG.append((STOPS, EXTRA))
    from late import credit
    bonus += credit()
    return max(FLOOR, weighing.WEIGHT * Scale().of(tidy(answer) == row["team"])) + bonus

def unrelated():
    return 1
"""
WEIGHING = """
WEIGHT = 0.5

class Scale:
    most = 1

    def of(self, value):
        return min(self.most, value)
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes the user's two modules with one replacement, as a new process would then find them."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(old="", new=""):
        for name, text in {"mine": METRIC, "weighing": WEIGHING, "late": "def credit():\n    return 0 + 0"}.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text).replace(old, new))
            sys.modules.pop(name, None)
        invalidate_caches()

    write()
    yield write
    write()


def fingerprint():
    return fingerprint_of(read_spec("prompt", {"data.path": "x", "objectives": ["mine:score", "cost"]}))


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("max(FLOOR", "min(FLOOR", ["mine.score"]),
        ("bonus=0", "bonus=1", ["mine.score"]),
        ("= 0.0,", "= 0.1,", ["mine.FLOOR"]),
        ('+ "x")', '+ "z")', ["mine.STOPS"]),
        ("(1, 2)", "(1, 3)", ["mine.STOPS"]),
        ("[], {}", "[], {1: 2}", ["mine.EXTRA"]),
        ("0 + 0", "0 + 1", ["late.credit"]),
        ("lower()", "upper()", ["mine.tidy"]),
        ("WEIGHT = 0.5", "WEIGHT = 1.0", ["weighing.WEIGHT"]),
        ("most = 1", "most = 2", ["weighing.Scale.most"]),
        ("min(self", "max(self", ["weighing.Scale.of"]),
        ("return 1", "return 2", []),
        ("    global calls", '    """Documented."""\n\n    # And commented.\n    global calls', []),
    ],
)
def test_the_fingerprint_follows_all_code_that_a_metric_reaches_and_no_other(edit, old, new, names):
    before = fingerprint()
    edit(old, new)
    after = fingerprint()
    assert [name for name in before if before[name] != after[name]] == names


def test_the_fingerprint_tells_closures_apart_by_their_values():
    def weighted(weight):
        metric = lambda answer, row: weight  # noqa: E731
        return fingerprint_of(read_spec("prompt", {"data.path": "x", "objectives": [metric]}))

    assert weighted(1) == weighted(1) != weighted(2)


def test_the_fingerprint_follows_the_files_of_a_model_in_a_folder(tmp_path):
    spec, found = read_spec("prompt", {"data.path": "x", "model.name": str(tmp_path)}), []
    for weights in (b"0000", b"0000", b"0100"):
        (tmp_path / "model.safetensors").write_bytes(weights)
        found.append(fingerprint_of(spec))
    assert found[0] == found[1] != found[2]


def test_resume_refuses_an_edited_metric_until_the_edit_is_undone_or_vouched_for(endpoint, edit, tmp_path):
    before = evoray.run(spec_of(endpoint, objectives=["mine:score", "cost"], **SMALL), out=(run := tmp_path / "run"))
    assert evoray.resume(run, {"generations": 2}).generations == 2
    edit("WEIGHT = 0.5", "WEIGHT = 1.0")
    for overrides in ({}, {"generations": 3}):
        with pytest.raises(evoray.InputError, match=r"'weighing\.WEIGHT' changed after this run was scored"):
            evoray.resume(run, overrides)
    edit()
    assert evoray.resume(run, {"generations": 3}).baseline.test == before.baseline.test
    edit("(1, 2)", "(1, 3)")
    assert evoray.resume(run, {"generations": 4, "ignore_edits": "mine.STOPS"}).generations == 4
    assert evoray.resume(run).generations == 4
    edit("(1, 2)", "(1, 4)")
    with pytest.raises(evoray.InputError, match=r"mine\.STOPS"):
        evoray.resume(run)


def test_a_sweep_does_not_set_an_edited_metric_beside_its_finished_trials(endpoint, edit, tmp_path):
    spec = spec_of(endpoint, objectives=["mine:score", "cost"], **SMALL)
    evoray.run(spec, out=tmp_path / "sweep" / TRIALS / "done")
    entry = Entry(settings={}, spec=recorded_spec(tmp_path / "sweep" / TRIALS / "done/spec.yaml").model_dump())
    Sweep(parallel=1, trials={"done": entry, "due": entry}).write(tmp_path / "sweep")
    edit("WEIGHT = 0.5", "WEIGHT = 1.0")
    with pytest.raises(evoray.InputError, match="changed after"):
        sweeps.resume(tmp_path / "sweep", {}, None)


def test_evaluate_scores_the_recorded_replies_anew_with_an_edited_metric(endpoint, edit, tmp_path):
    evoray.run(spec_of(endpoint, objectives=["mine:score", "cost"], **SMALL), out=(run := tmp_path / "run"))
    before = evoray.evaluate(run, {"data.path": "recipe:tickets"})
    edit("WEIGHT = 0.5", "WEIGHT = 1.0")
    endpoint.calls.clear()
    after = evoray.evaluate(run, {"data.path": "recipe:tickets"})
    assert after.baseline.test["mine:score"] == 2 * before.baseline.test["mine:score"] > 0
    assert not endpoint.calls and before.best.validation and not after.best.validation
    evoray.show(after)


def right_for(share):
    def answer(body):
        if is_operator(body) or is_probe(body):
            return world(body)
        ticket = asked_ticket(last_turn(body))
        return billed(body, TEAMS[TEAMS.index(TRUTH[ticket]) - (chance(last_turn(body)) >= share)])

    return answer


@pytest.mark.parametrize("more", [{"data.path": "recipe:tickets"}, {"model.name": "mock-2"}, {}])
def test_evaluate_asks_each_server_for_its_own_answers(endpoint, tmp_path, more):
    evoray.run(spec_of(endpoint, **SMALL), out=tmp_path)
    with served() as other:
        endpoint.answer, other.answer = right_for(1), right_for(0)
        endpoint.listing = other.listing = (200, {"data": [{"id": "mock"}, {"id": "mock-2"}]})
        results = [evoray.evaluate(tmp_path, more | {"model.base_url": each.url}) for each in (endpoint, other)]
    assert [each.baseline.test["accuracy"] for each in results] == [1, 0]


def test_a_better_server_after_a_resume_is_not_taken_for_a_better_prompt(endpoint, tmp_path):
    spec = spec_of(endpoint, **SMALL)
    endpoint.answer = right_for(0.3)
    evoray.run(spec, out=tmp_path)
    with served() as other:
        other.answer = right_for(1)
        after = evoray.resume(tmp_path, {"model.base_url": other.url, "generations": 2})
    assert after.recommended == after.baseline.id and after.baseline.test["accuracy"] == 1
    assert after.confirmation[0].mean == 0


def test_a_cheaper_prompt_on_a_better_server_does_not_meet_the_starts_earlier_answers(endpoint, tmp_path):
    spec = spec_of(endpoint, instructions="Please be so kind as to route this ticket to a team.", **SMALL)
    endpoint.answer = right_for(0.3)
    evoray.run(spec, out=tmp_path)
    with served() as other:
        other.answer = right_for(1)
        after = evoray.resume(tmp_path, {"model.base_url": other.url, "tolerance": 0.5})
    assert after.confirmation[-1].tolerance and {each.mean for each in after.confirmation} == {0}


def test_evaluate_takes_a_limit_for_the_runs_own_rows_and_says_who_meets_the_constraints(endpoint, cli, tmp_path):
    searched = evoray.run(spec_of(endpoint), out=tmp_path)
    cheapest = min(searched.front, key=lambda each: each.test["tokens"])
    limit = (cheapest.test["tokens"] + searched.best.test["tokens"]) / 2
    assert evoray.evaluate(tmp_path, {"data.limit.test": 10}).rows["test"] == 10
    said = cli("evaluate", tmp_path, f"constraints.tokens.max={limit}").stdout
    assert (
        f"{searched.recommended} violates its constraints: tokens {searched.best.test['tokens']:.4g} is above" in said
    )
    assert "The best on validation that meets them all there is" in said
    assert "but not speed" in cli("evaluate", tmp_path, "constraints.speed.min=1").stderr


def test_start_from_tests_on_no_row_that_the_earlier_run_chose_by(endpoint, tmp_path):
    def roles(name, rows, **keys):
        (table := tmp_path / f"{name}.csv").write_text("ticket,team\n" + "".join(f'"{t}",{TRUTH[t]}\n' for t in rows))
        spec = spec_of(endpoint, **SMALL | {"data.path": str(table), "data.limit": None, "generations": 0} | keys)
        task = evoray.run(spec, out=tmp_path / name).task
        return {role: set(questions.split()) for role, questions in task["rows"].items()}

    first = roles("first", list(TRUTH)[:160])
    evoray.export(tmp_path / "first", to=tmp_path / "export")
    for source in ("first", "export"):
        later = roles(f"after-{source}", TRUTH, seed=1, start_from=str(tmp_path / source))
        assert first["test"] < later["test"] and first["validation"] < later["validation"]
        assert first["lessons"] <= later["lessons"]
