"""Whole `auto` runs on a mock endpoint."""

import json
import re
from collections import Counter

import pytest

import evoray
from evoray.errors import InputError
from tests.methods.auto.support import (
    exported_accuracy,
    model,
    number_in,
    rows_of,
    saved,
    spec_of,
    table,
    truth_of,
)
from tests.methods.prompt.support import billed, chance
from tests.support import last_turn, served


def searched(endpoint, tmp_path, answer=None, path=None, name="run", **keys):
    endpoint.answer = answer or model()
    return evoray.run(spec_of(endpoint, path or table(tmp_path / "rows.csv"), **keys), out=tmp_path / name, quiet=True)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with served() as endpoint:
        result = searched(endpoint, home := tmp_path_factory.mktemp("auto"))
        yield result, home / "run", endpoint, list(endpoint.calls)


def test_a_cascade_beats_both_the_model_and_the_student_with_fewer_calls(plain):
    result, *_ = plain
    student = min(result.front, key=lambda each: each.test["calls"])
    assert (student.test["calls"], result.baseline.test["calls"]) == (0, 1) and 0 < result.best.test["calls"] < 0.7
    assert result.best.test["accuracy"] > max(student.test["accuracy"], result.baseline.test["accuracy"]) + 0.05
    assert result.confirmation[-1].passed and all("calls" in each.validation for each in result.front)


def test_all_blends_and_thresholds_share_one_call_a_row(plain):
    asked = Counter(number for body in plain[-1] if (number := number_in(body)) is not None)
    assert len(asked) == 480 and set(asked.values()) == {1}


def test_the_stages_add_up_to_the_members_scores(plain):
    result, run, *_ = plain
    for member in result.front:
        assert sum(each.answered for each in member.stages) == pytest.approx(1)
        assert sum(each.answered * (each.quality or 0) for each in member.stages) == pytest.approx(
            member.test["accuracy"]
        )
        assert sum(each.reached * each.cost for each in member.stages) == pytest.approx(member.test["cost"])
    student, endpoint = result.best.stages
    assert student.milliseconds > 0 and endpoint.milliseconds is None
    assert f"answers {student.answered:.0%} of rows" in (run / "report.html").read_text()


def test_the_export_gives_the_test_score_and_makes_only_the_reported_calls(plain, tmp_path):
    result, run, endpoint, _ = plain
    endpoint.calls.clear()
    assert exported_accuracy(run, result.best, tmp_path / "out") == pytest.approx(result.best.test["accuracy"])
    assert len({number_in(each) for each in endpoint.calls}) == round(result.best.test["calls"] * result.rows["test"])
    assert {each.suffix for each in (tmp_path / "out").iterdir()} <= {
        "",
        ".py",
        ".json",
        ".safetensors",
        ".txt",
        ".csv",
    }


def test_evaluate_gives_the_same_scores_on_the_same_rows_and_refuses_another_model(plain):
    result, run, *_ = plain
    evaluated = evoray.evaluate(run, {"data.limit.test": 120}, quiet=True)
    assert [each.test for each in evaluated.front] == [each.test for each in result.front]
    with pytest.raises(InputError, match="fitted to its model"):
        evoray.evaluate(run, {"model.name": "other"})


def test_where_a_student_learns_nothing_the_model_alone_is_recommended(endpoint, tmp_path):
    result = searched(endpoint, tmp_path, path=table(tmp_path / "noise.csv", clear=0))
    assert result.recommended == result.baseline.id
    student = min(result.front, key=lambda each: each.test["calls"])
    assert student.train["accuracy"] < 0.45


def test_duplicates_do_not_raise_the_score_out_of_fold(endpoint, tmp_path):
    texts = [f"note {chance(n):.8f} #{n}" for n in range(150)]
    rows = [[form(text), truth_of(n)] for n, text in enumerate(texts) for form in (str, str.upper, "{} ".format)]
    result = searched(endpoint, tmp_path, path=saved(tmp_path / "twins.csv", ["text", "label"], rows))
    assert min(result.front, key=lambda each: each.test["calls"]).train["accuracy"] < 0.5


def test_a_limit_on_calls_is_met_by_a_cascade(endpoint, tmp_path):
    result = searched(endpoint, tmp_path, **{"constraints.calls.max": 0.25})
    assert 0 < result.best.train["calls"] <= 0.25 and result.best.test["accuracy"] > 0.8


def test_retrieval_is_found_where_it_helps_and_no_row_is_shown_itself(endpoint, tmp_path):
    answer = model(lambda prompt: 0.95 if prompt.count("#") > 1 else 0.5)
    result, run = searched(endpoint, tmp_path, answer, generations=1, student="none"), tmp_path / "run"
    assert result.best.genome["retrieved"] == 4 and result.best.test["accuracy"] > 0.85
    train = {row["text"].rpartition("#")[2] for row in rows_of(run, "train")}
    shown = [re.findall(r"#(\d+)", last_turn(body)) for body in endpoint.calls if last_turn(body).count("#") > 1]
    assert all(len(examples) == 4 and own not in examples and train >= set(examples) for *examples, own in shown)
    assert len({last_turn(body).partition("Text:")[0] for body in endpoint.calls if number_in(body) is not None}) == 1
    sent = {json.dumps(body["messages"]) for body in endpoint.calls}
    assert exported_accuracy(run, result.best, tmp_path / "out") == pytest.approx(result.best.test["accuracy"])
    assert {json.dumps(body["messages"]) for body in endpoint.calls} == sent
    assert "has an index with your train rows" in (tmp_path / "out/verdict.txt").read_text()


@pytest.mark.long
def test_150_labels_get_a_shortlist_in_place_of_the_whole_list(endpoint, tmp_path):
    labels = [f"intent_{number}" for number in range(150)]
    answer, path = model(lambda prompt: 0.99 if "Choose from" in prompt else 0.3, labels), tmp_path / "many.csv"
    result = searched(
        endpoint, tmp_path, answer, table(path, 1200, labels, 0.9), generations=1, retrieved=0, fitness_rows=192
    )
    count, prompt = result.best.genome["shortlist"], last_turn(endpoint.calls[-1])
    assert result.best.test["accuracy"] > 0.9
    assert any(last_turn(each).count("intent_") == count for each in endpoint.calls), prompt
    assert exported_accuracy(tmp_path / "run", result.best, tmp_path / "out") == pytest.approx(
        result.best.test["accuracy"]
    )


def test_several_inputs_a_rare_label_and_a_script_without_spaces_work(endpoint, tmp_path):
    words = ["天气很好", "价格太贵", "送货很慢"]
    rows = [[f"今天{words[n % 3]}吗{n}", f"#{n}", truth_of(n)] for n in range(200)] + [["稀有", "#200", "rare"]]
    path = saved(tmp_path / "chinese.csv", ["text", "note", "label"], rows)
    result = searched(endpoint, tmp_path, path=path, **{"data.inputs": ["text", "note"]})
    assert result.best.test["accuracy"] > 0.95 and result.best.test["calls"] < 0.2


@pytest.mark.long
def test_wording_evolves_within_a_system(endpoint, tmp_path):
    answer = model(lambda prompt: 0.95 if "carefully" in prompt else 0.4)
    result = searched(endpoint, tmp_path, answer, generations=4, population=4, retrieved=0, examples=0)
    assert "carefully" in result.best.text and result.best.test["accuracy"] > 0.9


@pytest.mark.long
def test_a_run_that_is_continued_ends_as_an_unbroken_one(endpoint, tmp_path):
    answer, keys = model(lambda prompt: 0.6 + 0.2 * ("carefully" in prompt)), {"population": 3, "fitness_rows": 96}
    unbroken = searched(endpoint, tmp_path, answer, name="unbroken", generations=3, **keys)
    searched(endpoint, tmp_path, answer, generations=0, **keys)
    resumed = evoray.resume(tmp_path / "run", {"generations": 3}, quiet=True)
    assert [(e.id, e.genome, e.test) for e in resumed.front] == [(e.id, e.genome, e.test) for e in unbroken.front]


@pytest.mark.parametrize("calls", [400, 1200])
@pytest.mark.long
def test_a_cap_on_calls_holds_and_the_recommendation_is_confirmed_and_tested(endpoint, tmp_path, calls):
    keys = {"generations": None, "budget.calls": calls, "data.limit": {"validation": "auto", "test": "auto"}}
    result = searched(endpoint, tmp_path, **keys)
    assert len(endpoint.calls) <= result.usage.calls <= calls
    assert result.best.test and all(each.mean is not None for each in result.confirmation)


@pytest.mark.long
def test_a_router_passes_on_the_cheap_replies_that_look_wrong(endpoint, tmp_path):
    def answer(body):
        if (number := number_in(body)) is None:
            return billed(body, "OK")
        is_lost = body["model"] == "small" and chance(number) < 0.3
        return billed(body, f"Well, perhaps it could be {7 * number + 1}" if is_lost else f"{7 * number}")

    endpoint.listing = 200, {"data": [{"id": "large"}, {"id": "small"}]}
    path = saved(tmp_path / "sums.csv", ["question", "answer"], [[f"Seven times #{n}?", 7 * n] for n in range(240)])
    models = [{"name": name, "price": {"input": usd, "output": usd}} for name, usd in (("large", 10), ("small", 0.1))]
    result = searched(endpoint, tmp_path, answer, path, models=models, tolerance=0.1, **{"constraints.validity.min": 0})
    routed = max(
        (each for each in result.front if "cheap_model" in each.genome), key=lambda each: each.train["accuracy"]
    )
    assert routed.test["accuracy"] > 0.97 and routed.test["cost"] < 0.6 * result.baseline.test["cost"]
    assert routed.test["calls"] == pytest.approx(1 + routed.stages[1].reached)
    assert exported_accuracy(tmp_path / "run", routed, tmp_path / "out", "answer") == pytest.approx(
        routed.test["accuracy"]
    )


@pytest.mark.long
def test_prompt_and_auto_start_from_each_other(endpoint, tmp_path):
    own = {"student": None, "method": "prompt", "instructions": "Name its colour."}
    wording = searched(endpoint, tmp_path, name="wording", **own)
    assert wording.classifiers["tf-idf"]["accuracy"] > 0.7 and wording.best.test["calls"] == 1
    assert "`evoray run auto`" in (tmp_path / "wording/report.html").read_text()
    system = searched(endpoint, tmp_path, name="system", start_from=tmp_path / "wording")
    assert system.baseline.text == "Name its colour." and "student" in system.best.genome
    again = searched(
        endpoint, tmp_path, name="again", **own | {"instructions": None, "start_from": tmp_path / "system"}
    )
    assert again.baseline.genome == wording.baseline.genome


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pipeline": "json:dumps"}, "builds the system itself"),
        ({"data.target": "none", "data.inputs": "text"}, "with an agreement"),
        ({"data.limit.train": 5}, "needs 10 different train rows"),
        ({"student.nam": "x"}, "Did you mean student.name"),
        ({"agreement": 0.95, "data.target": "label"}, "Leave out data.target"),
        ({"agreement": 0.95, "data.inputs": "text"}, "needs one prompt"),
        ({"agreement": 0.999, "data.inputs": "text", "instructions": "Colour?"}, "on 2995 validation rows"),
    ],
)
def test_a_spec_that_cannot_work_is_refused_before_any_call(endpoint, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        searched(endpoint, tmp_path, **keys)
    assert endpoint.calls == []
