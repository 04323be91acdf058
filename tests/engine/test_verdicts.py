"""What whole runs recommend and say, where the model or the server could mislead them."""

import json
import re

import pytest

import evoray
from tests.methods.mopo.support import TASK, writer
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, chance, spec_of, world
from tests.support import TEAMS, arguments, completion, error, is_operator, is_probe, last_turn, tickets

BOTH = pytest.mark.parametrize("method", ["prompt", "instoptima"])
START = "Please be so kind as to route this ticket to a team."
SPLITS = tickets(validation=24, test=24).splits


def spec_for(endpoint, method, answer, **keys):
    own = {"objectives": ["accuracy", "length"]} if method == "instoptima" else {}
    small = {"data.limit": {"validation": 24, "test": 24}, "instructions": START, "examples": 0, "model.patience": 0.3}
    spec = spec_of(endpoint, method=method, **own | small | keys)
    endpoint.answer = lambda body: world(body) if is_operator(body) or is_probe(body) else answer(body)
    return spec


def model(is_right):
    """`is_right(is_start, split, ticket)` decides each answer."""

    def answer(body):
        ticket = asked_ticket(last_turn(body))
        split = next(name for name, rows in SPLITS.items() if any(row["ticket"] == ticket for row in rows))
        right = is_right(last_turn(body).startswith(f"{START}\n\n"), split, ticket)
        return right if isinstance(right, tuple) else billed(body, TEAMS[TEAMS.index(TRUTH[ticket]) - (not right)])

    return answer


@BOTH
def test_a_prompt_that_only_fits_validation_is_not_recommended_whatever_test_says(endpoint, cli, tmp_path, method):
    lucky = model(lambda is_start, split, ticket: chance(ticket) < 0.5 or (not is_start and split != "train"))
    result = evoray.run(spec_for(endpoint, method, lucky), out=tmp_path / "run")
    [challenge] = result.confirmation
    assert result.best.text == START and result.best in result.front and result.front[0].test["accuracy"] == 1
    assert (challenge.member, challenge.passed, challenge.mean) == (result.front[0].id, False, 0)
    said = cli("export", tmp_path / "run", "--to", tmp_path / "out").stdout
    assert "the start" in said and "That is no proof" in said and (tmp_path / "out/verdict.txt").read_text() in said
    other = cli("export", tmp_path / "run", "--to", tmp_path / "other", "--member", challenge.member).stdout
    assert "which is not the recommended member" in other


@BOTH
def test_a_loss_on_test_is_told_by_the_run_and_by_its_export(endpoint, cli, tmp_path, method):
    fickle = model(lambda is_start, split, ticket: chance(ticket) < 0.3 or is_start == (split == "test"))
    ran = cli("run", method, *arguments(spec_for(endpoint, method, fickle, finetune=None)), "--out", tmp_path / "run")
    exported = cli("export", tmp_path / "run", "--to", tmp_path / "out")
    assert all("That confirms it" in each.stdout and "is a real loss" in each.stdout for each in (ran, exported))


@BOTH
def test_a_cheaper_prompt_needs_a_tolerance_which_resume_may_set(endpoint, tmp_path, method):
    spec = spec_for(endpoint, method, model(lambda is_start, split, ticket: chance(ticket) < 0.7))
    assert evoray.run(spec, out=tmp_path).best.text == START
    cheaper = evoray.resume(tmp_path, {"tolerance": 0.1})
    assert len(cheaper.best.text) < len(START) and cheaper.confirmation[-1].tolerance == 0.1


def test_no_row_that_confirms_a_challenger_was_shown_to_a_reflection(endpoint, tmp_path):
    evoray.run(spec_for(endpoint, "prompt", world, generations=5), out=tmp_path)
    reflections = "".join(last_turn(body).partition("<mistake>")[2] for body in endpoint.calls)
    shown = [row["ticket"] in reflections for row in SPLITS["train"]]
    assert any(shown[:14]) and not any(shown[14:])


def test_mopo_keeps_its_start_where_other_prompts_are_only_luckier(endpoint, tmp_path):
    endpoint.answer = lambda body: writer(json.loads(re.sub("warmly|briskly", "so", json.dumps(body))))
    task = TASK | {"texts": 2, "final_texts": 9, "objectives": TASK["objectives"][0], "model": endpoint.spec()["model"]}
    results = [evoray.run("mopo", task | {"seed": seed}, out=tmp_path / str(seed)) for seed in (5, 6, 7)]
    assert all(each.recommended == each.baseline.id for each in results) and any(each.confirmation for each in results)


@BOTH
def test_a_classifier_that_always_gives_one_label_is_called_that(endpoint, cli, tmp_path, method):
    evoray.run(spec_for(endpoint, method, lambda body: billed(body, "billing"), generations=0), out=tmp_path)
    assert "0.250 is no better than the 0.250 of the commonest label" in cli("show", tmp_path).stdout


@BOTH
@pytest.mark.parametrize("operator", [world, lambda body: completion("")])
def test_a_start_that_gets_every_row_right_is_a_result(endpoint, tmp_path, method, operator):
    spec = spec_for(endpoint, method, None, population=2, generations=3)
    endpoint.answer = lambda body: (operator if is_operator(body) else model(lambda *row: True))(body)
    result = evoray.run(spec, out=tmp_path)
    assert result.best.text == START and result.best.test["accuracy"] == 1 and result.has_ended
    assert result.status == ("finished" if operator is world else "stopped")


@BOTH
@pytest.mark.parametrize("split", ["validation", "train", "test"])
def test_503s_on_the_starts_rows_make_no_gain_and_resume_asks_again(endpoint, cli, tmp_path, method, split):
    faulty = [row["ticket"] for row in SPLITS[split][::3]]

    def is_right(is_start, name, ticket):
        if is_start and ticket in faulty:
            return error(503)
        return chance(ticket) < 0.9 and not (is_start and ticket == SPLITS["validation"][1]["ticket"])

    result = evoray.run(spec_for(endpoint, method, model(is_right), generations=1), out=tmp_path)
    assert result.best.text == START and "real gain" not in cli("show", tmp_path).stdout and result.lacks_answers
    assert result.baseline.validation["accuracy"] > 0.75 and result.baseline.test["accuracy"] > 0.75
    faulty.clear()
    assert not evoray.resume(tmp_path).lacks_answers


def test_no_verdict_is_given_that_unanswered_test_rows_could_overturn(endpoint, cli, tmp_path):
    faulty = [row["ticket"] for row in SPLITS["test"][::2] if chance(row["ticket"]) > 0.1]

    def is_right(is_start, split, ticket):
        return error(503) if not is_start and ticket in faulty else not is_start or chance(ticket) < 0.5

    result = evoray.run(spec_for(endpoint, "prompt", model(is_right), generations=1), out=tmp_path)
    assert result.gain.unanswered == len(faulty) and "is undecided" in cli("show", tmp_path).stdout
    faulty.clear()
    assert evoray.resume(tmp_path).gain.unanswered is None and "is a real gain" in cli("show", tmp_path).stdout


@BOTH
def test_a_row_that_fails_for_a_while_is_asked_again_within_the_run(endpoint, tmp_path, method):
    tries = []

    def is_right(is_start, split, ticket):
        tries.extend([ticket] * (ticket == SPLITS["test"][0]["ticket"] and is_start))
        return error(503) if is_start and ticket in tries and len(tries) <= 5 else True

    result = evoray.run(spec_for(endpoint, method, model(is_right), generations=0), out=tmp_path)
    assert len(tries) == 6 and not result.best.caveats


@BOTH
def test_a_wordy_model_is_scored_by_its_answer_and_the_export_leaves_it_room(endpoint, tmp_path, method):
    def wordy(body):
        text = f"Let me weigh account against billing first. So the answer is {TRUTH[asked_ticket(last_turn(body))]}."
        return completion(text) if body["max_completion_tokens"] > 100 else completion(text[:30], "length")

    result = evoray.run(spec_for(endpoint, method, wordy, generations=0), out=tmp_path)
    assert result.best.test["accuracy"] == 1 and result.decoding["request"]["max_completion_tokens"] == 256


def test_an_operator_and_a_judge_that_think_first_get_their_room(endpoint, tmp_path):
    def thinker(body):
        if body["max_completion_tokens"] < 900:
            return completion("", "length")
        return completion("4 out of 5") if "Rubric:" in last_turn(body) else world(body)

    spec = spec_for(endpoint, "prompt", None, rubrics={"tidy": "It is tidy."}, generations=1)
    endpoint.answer = thinker
    result = evoray.run(spec, out=tmp_path)
    assert result.best.test["tidy"] == 0.75 and not result.best.caveats and not any("cut" in r for r in result.rejected)


@BOTH
@pytest.mark.parametrize(
    "cure",
    [
        'instructions=["Name the team."]',
        "data.labels={account: desk 0, billing: desk 1, shipping: desk 2, technical: desk 3}",
    ],
)
def test_a_start_that_matches_nothing_ends_the_run_at_once_and_resume_applies_the_cure(
    endpoint, cli, tmp_path, method, cure
):
    def numbering(body):
        team = TRUTH[asked_ticket(last_turn(body))]
        return billed(body, team if "Name the team" in last_turn(body) else f"Desk {TEAMS.index(team)}")

    spec = spec_for(endpoint, method, numbering, generations=1, finetune=None)
    ran = cli("run", method, *arguments(spec), "--out", tmp_path)
    assert ran.exit_code == 1 and len(endpoint.calls) == 24
    assert all(part in ran.stderr for part in ("24 answered with no label", "'Desk 1'", "data.labels", "evoray resume"))
    assert cli("resume", tmp_path, cure).exit_code == 0 and evoray.load(tmp_path).baseline.test["accuracy"] == 1
    assert "cannot change" in cli("resume", tmp_path, "instructions=Other").stderr


@pytest.mark.parametrize("generations", [2, 30])
def test_an_operator_that_never_yields_fails_the_run_though_edits_need_no_operator(endpoint, tmp_path, generations):
    spec = spec_for(endpoint, "prompt", None, generations=generations, examples=4, seed=1)
    endpoint.answer = lambda body: completion("I'm sorry, I can't.") if is_operator(body) else world(body)
    with pytest.raises(evoray.RunError, match=r"replies made no valid child: \d+ refusal"):
        evoray.run(spec, out=tmp_path)
    assert sum(map(is_operator, endpoint.calls)) < 40
    endpoint.answer = world
    assert evoray.resume(tmp_path, {"generations": 3}).status == "finished"


def test_an_operator_that_stops_yielding_ends_the_search_with_a_tested_result(endpoint, tmp_path):
    spec = spec_for(endpoint, "instoptima", None, generations=50)
    endpoint.answer = lambda body: completion("") if is_operator(body) and len(endpoint.calls) > 300 else world(body)
    result = evoray.run(spec, out=tmp_path)
    assert (result.status, result.generations < 8) == ("stopped", True) and result.best.test and "empty" in result.error


@pytest.mark.long
@BOTH
@pytest.mark.parametrize("served", [0, 250])
def test_a_resume_that_fails_keeps_the_test_scores_and_the_verdict(endpoint, tmp_path, method, served):
    before = evoray.run(spec_for(endpoint, method, world), out=tmp_path)
    endpoint.calls.clear()
    endpoint.answer = lambda body: world(body) if len(endpoint.calls) <= served else error(401)
    with pytest.raises(evoray.RunError):
        evoray.resume(tmp_path, {"generations": 30})
    after = evoray.load(tmp_path)
    assert (after.status, after.best, after.baseline, after.gain) == (
        "failed",
        before.best,
        before.baseline,
        before.gain,
    )
    assert all(member in after.front for member in before.front) and (after.generations > 2) == bool(served)


def test_an_instruction_may_be_a_file_and_is_never_a_files_name(endpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "system.md").write_text("# Role\r\n\r\nRoute {{ ticket }} well.\r\n", encoding="utf-8-sig")
    result = evoray.run(spec_for(endpoint, "prompt", world, generations=0, instructions=["system.md"]), out="run")
    assert result.best.text == "# Role\n\nRoute {ticket} well."
    with pytest.raises(evoray.InputError, match=r"cannot read the file .*sytem\.md"):
        evoray.run(spec_for(endpoint, "prompt", world, instructions="sytem.md"), out="other")


def test_a_resume_needs_a_wider_interval_and_keeps_a_confirmed_prompt_if_a_luckier_one_fails(endpoint, cli, tmp_path):
    """The first run's children are truly better. Later ones are right on validation alone."""
    early, is_resumed = set(), False

    def answer(body):
        ticket = asked_ticket(last_turn(body))
        prompt = last_turn(body).replace(ticket, "")
        if not is_resumed:
            early.add(prompt)
        if prompt not in early:
            return model(lambda is_start, split, ticket: split == "validation")(body)
        return model(lambda is_start, split, ticket: chance(ticket) < (0.2 if is_start else 0.8))(body)

    first = evoray.run(spec_for(endpoint, "prompt", answer, racing=False, generations=1), out=tmp_path)
    is_resumed = True
    later = evoray.resume(tmp_path, {"generations": 2})
    checks = [(round(each.confidence, 3), each.passed) for each in later.confirmation]
    assert checks == [(0.983, False), (0.95, True)] and later.recommended == first.recommended != first.baseline.id
    assert "(98.33% interval" in cli("show", tmp_path).stdout
    assert evoray.resume(tmp_path, {"tolerance": 1e-9}).confirmation[:2] == later.confirmation
