"""`auto` when a server refuses or drops rows, and when a stage has nothing to go by."""

import json
import re
import runpy
from collections import Counter

import pytest

import evoray
from evoray.errors import BudgetTooSmall
from evoray.evaluators.system.stages import Stage, system_score
from evoray.search.outcomes import Outcome
from tests.methods.auto.support import exported_accuracy, model, number_in, rows_of, saved, spec_of, table
from tests.methods.prompt.support import billed, chance
from tests.support import error, last_turn

MODELS = [{"name": name, "price": {"input": usd, "output": usd}} for name, usd in (("large", 10), ("small", 0.1))]


def searched(endpoint, tmp_path, answer, path, name="run", **keys):
    endpoint.answer, endpoint.listing = answer, (200, {"data": [{"id": each} for each in ("mock", "large", "small")]})
    return evoray.run(spec_of(endpoint, path, **keys), out=tmp_path / name, quiet=True)


def test_the_student_answers_the_rows_that_the_model_refuses_and_so_does_the_export(endpoint, tmp_path):
    result = searched(endpoint, tmp_path, model(), table(tmp_path / "rows.csv"))
    run, path = tmp_path / "run", table(tmp_path / "new.csv", 90, word="w{}x{} again")
    endpoint.answer = lambda body: error(400, "Filtered") if "w-1" in last_turn(body) else model()(body)
    best = evoray.evaluate(run, {"data.path": path}, quiet=True).best
    assert best.id == result.best.id and best.test["accuracy"] > 0.6 and best.test["calls"] > 0.1
    assert 0.6 < exported_accuracy(run, best, tmp_path / "out") < result.best.test["accuracy"]
    with pytest.raises(KeyError, match=r"lacks \['text'\]"):
        runpy.run_path(tmp_path / "out/send.py")["send"]({"Text": "w0x1"})


def test_rows_that_a_cascade_passes_on_in_vain_count_with_their_call_and_its_own_answer():
    def outcome(right, calls, **keys):
        return Outcome(values={"accuracy": right, "calls": calls}, **keys)

    student = Stage("student", {row: outcome(row < 8, 0) for row in range(10)})
    lost = Stage("model", {row: outcome(0, 1, unanswered=True, caveats=["busy"]) for row in (8, 9)})
    score = system_score([student, lost], ["accuracy", "calls"], 0, lambda clocks: 0)
    assert (score.values["accuracy"], score.values["calls"], score.unanswered) == (0.8, 0.2, [8, 9])


def test_no_cascade_is_offered_whose_student_is_equally_sure_of_all_rows(endpoint, tmp_path):
    path = table(tmp_path / "noise.csv", clear=0)
    front = searched(endpoint, tmp_path, model(), path, **{"constraints.calls.max": 0.5}).front
    assert all(each.test["calls"] == pytest.approx(each.train["calls"], abs=0.15) for each in front)


@pytest.mark.long
def test_a_judge_rates_each_answer_to_a_row_once(endpoint, tmp_path):
    def answer(body):
        return billed(body, "4") if "Is it kind" in json.dumps(body) else model()(body)

    keys = {"rubrics": {"kind": "Is it kind?"}, "objectives": ["accuracy", "kind", "cost"]}
    searched(endpoint, tmp_path, answer, table(tmp_path / "rows.csv", 160), **keys)
    assert max(Counter(json.dumps(each["messages"]) for each in endpoint.calls).values()) == 1


@pytest.mark.long
@pytest.mark.parametrize("lost", ["Perhaps it is A, though who could say", ""])
def test_multiple_choice_gets_a_router_and_no_student_even_if_all_cheap_replies_are_empty(endpoint, tmp_path, lost):
    def answer(body):
        if (number := number_in(body)) is None:
            return billed(body, "OK")
        is_lost = body["model"] == "small" and (not lost or chance(number) < 0.3)
        return billed(body, lost if is_lost else "BC"[number % 2])

    rows = [[f"Which is #{n}?", '["tea", "milk", "rum"]', "BC"[n % 2] if n else "A"] for n in range(240)]
    path = saved(tmp_path / "quiz.csv", ["question", "choices", "answer"], rows)
    keys = {"models": MODELS, "scoring": "generate", "constraints.validity.min": 0}
    front = searched(endpoint, tmp_path, answer, path, **keys).front
    assert not any("student" in each.genome for each in front)
    assert not lost or any("cheap_model" in each.genome and each.test["accuracy"] > 0.95 for each in front)


@pytest.mark.long
@pytest.mark.parametrize("unit", ["calls", "tokens"])
def test_the_least_budget_that_an_error_asks_for_confirms_and_tests_a_system(endpoint, tmp_path, unit):
    path, keys = table(tmp_path / "rows.csv"), {"data.limit": {"validation": 60, "test": 60}, "generations": None}
    with pytest.raises(BudgetTooSmall) as refused:
        searched(endpoint, tmp_path, model(), path, **keys, **{f"budget.{unit}": 20})
    needed = int(re.search(r"need about ([\d,]+)", str(refused.value))[1].replace(",", ""))
    result = searched(endpoint, tmp_path, model(), path, **keys, **{f"budget.{unit}": needed})
    assert result.best.test and all(each.mean is not None for each in result.confirmation)


@pytest.mark.long
def test_a_member_that_is_too_costly_to_confirm_leaves_the_turn_to_the_next(endpoint, tmp_path):
    path = table(tmp_path / "rows.csv", 1200, clear=0.15, word="w{}x{} and so on and on and on")
    keys = {"generations": None, "budget.tokens": 200_000, "data.limit": {"validation": "auto", "test": "auto"}}
    result = searched(endpoint, tmp_path, model(lambda prompt: 0.9 if prompt.count("#") > 1 else 0.6), path, **keys)
    assert result.confirmation[-1].passed and result.best.test["accuracy"] > result.baseline.test["accuracy"]


def test_an_export_keeps_the_users_own_line_of_an_empty_input(endpoint, tmp_path):
    rows = [[f"#{n}", "look" * (n % 2), "see" * (n % 3 == 0), "ab"[n % 2]] for n in range(60)]
    path = saved(tmp_path / "hints.csv", ["text", "hint", "note", "label"], rows)
    keys = {"method": "prompt", "student": None, "data.inputs": ["text", "hint", "note"], "calibrate": False}
    searched(endpoint, tmp_path, model(labels="ab"), path, instructions="Hint: {hint}\nPick a or b.", **keys)
    messages = runpy.run_path(evoray.export(tmp_path / "run", to=tmp_path / "out") / "send.py")["messages"]
    sent = [each["messages"] for each in endpoint.calls]
    assert all(messages(row) in sent for row in rows_of(tmp_path / "run", "test"))
