"""Whole searches through an endpoint, which load no model."""

import json
import signal
from collections import Counter
from contextlib import closing

import pytest

import evoray
from evoray.data.dataset import Dataset
from evoray.evaluators.judge import QUALITY
from evoray.methods.mopo.classifiers import with_even_labels
from evoray.storage.journal import Journal
from tests.methods.mopo.support import BRISK, HERE, TASK, WARM, writer
from tests.processes import start, stop_when
from tests.support import arguments, completion, error, is_operator, last_turn, outcome


@pytest.fixture
def task(endpoint):
    endpoint.answer = writer
    small = {"texts": 3, "final_texts": 4}
    return TASK | small | {"model": {"name": "mock", "base_url": endpoint.url, "patience": 2, "concurrency": 4}}


def test_a_search_improves_on_its_start_and_reports_texts_that_did_not_select_it(task, endpoint, cli, tmp_path):
    ran = cli("run", "mopo", *arguments(task), "--out", tmp_path)
    result = evoray.load(tmp_path)
    best = result.best
    assert ran.exit_code == 0 and best.test["mean"] > result.baseline.test["mean"] + 0.2
    assert result.rows == {"train": 6, "validation": 8, "test": 8}
    assert set(best.conditions["test"]) == set(best.texts) == set(TASK["conditions"])
    assert best.test[WARM] == sum(min(1, text.count("sun") / 4) for texts in best.texts.values() for text in texts) / 8
    seeds = [call["seed"] for call in endpoint.calls if last_turn(call) == best.text.replace("{season}", "spring")]
    assert len(set(seeds)) == len(seeds) == 3 + 4 + 8 + 4
    assert best.texts["spring"][0] in ran.stdout and "diversity" in ran.stdout


def test_a_search_for_unnamed_finds_a_prompt_whose_texts_avoid_the_masked_words(task, endpoint, tmp_path):
    def answer(body):
        if is_operator(body) or "Request:" in last_turn(body):
            return writer(body)
        return completion(f"Path {body['seed']}: {'sun' if 'warmly' in last_turn(body) else 'Blossoms'}")

    endpoint.answer = answer
    result = evoray.run("mopo", task | {"objectives": "unnamed", "masked_words": {"spring": "blossom*"}}, out=tmp_path)
    assert (result.baseline.test["unnamed"], result.best.test["unnamed"]) == (0, 1) and "warmly" in result.best.text


def test_rules_are_added_to_the_whole_parent_and_their_layer_2_gets_the_credit(task, endpoint, tmp_path):
    endpoint.answer = lambda body: completion("Say it warmly.") if "write rules" in str(body) else writer(body)
    result = evoray.run("mopo", task | {"variation": "rule", "generations": 1}, out=tmp_path)
    assert result.front[0].text in [f"{each} Say it warmly." for each in TASK["instructions"]]
    assert {each["kind"] for each in result.layer2} == {"rule"} and any(each["survivors"] for each in result.layer2)


def test_layer_2_evolves_and_a_resumed_run_goes_on_with_it(task, tmp_path):
    unbroken = evoray.run("mopo", task, out=tmp_path / "unbroken")
    assert any(each["parent"] and each["births"] for each in unbroken.layer2)
    first = evoray.run("mopo", task | {"generations": 1}, out=tmp_path / "run")
    assert {each["kind"] for each in first.layer2 if each["parent"]} == {"sentence", "combine"}
    resumed = evoray.resume(tmp_path / "run", {"generations": 3})
    assert outcome(resumed.model_copy(update={"confirmation": unbroken.confirmation})) == outcome(unbroken)
    [second_look], [first_look] = resumed.confirmation, unbroken.confirmation
    assert second_look.mean == first_look.mean and second_look.low < first_look.low
    assert outcome(evoray.run(tmp_path / "run/spec.yaml", out=tmp_path / "again")) == outcome(unbroken)


def test_a_judge_is_an_objective_and_rates_the_final_texts(task, endpoint, tmp_path):
    settings = {"rubrics": {"sunny": "It suits {season}."}, "objectives": ["sunny"], "quality": 2, "generations": 1}
    result = evoray.run("mopo", task | settings, out=tmp_path)
    ratings = [5 if "sun" in text else 2 for texts in result.best.texts.values() for text in texts]
    assert result.best.test["sunny"] == sum(rating - 1 for rating in ratings) / 4 / 8
    assert result.best.quality == dict.fromkeys(QUALITY, (ratings[0] + ratings[4]) / 2)
    assert any("Rubric: It suits late autumn." in last_turn(call) for call in endpoint.calls)


def test_a_prompt_whose_texts_echo_it_does_not_win(task, endpoint, tmp_path):
    echoed = "Say sun sun sun sun wind wind wind wind in {season}."
    endpoint.answer = lambda body: (
        completion(last_turn(body)) if last_turn(body).startswith("Say sun") else writer(body)
    )
    result = evoray.run(
        "mopo", task | {"instructions": [echoed, "Go warmly in {season}."], "generations": 0}, out=tmp_path
    )
    assert [member.text for member in result.front] == ["Go warmly in {season}."]


@pytest.mark.parametrize("role", ["model", "judge"])
def test_a_model_that_is_cut_off_while_it_thinks_gets_more_room_unless_the_user_has_set_a_limit(
    task, endpoint, tmp_path, role
):
    def thinker(body):
        reply = writer(body)
        if ("Rubric:" in last_turn(body)) == (role == "judge"):
            said = reply[1]["choices"][0]["message"]["content"]
            roomy = body.get("max_tokens", body.get("max_completion_tokens")) > 1000
            return completion(f"<think>2 or 3</think>{said}") if roomy else completion("<think>So", "length")
        return reply

    endpoint.answer = thinker
    settings = {"rubrics": {"sunny": "It is sunny."}, "objectives": ["sunny"], "generations": 0}
    with pytest.raises(evoray.RunError, match="raise max_tokens"):
        evoray.run("mopo", task | settings | {f"{role}.max_tokens": 50}, out=tmp_path)
    best = evoray.resume(tmp_path, {f"{role}.max_tokens": None}).best
    assert best.test["sunny"] >= 0.25 and not best.caveats


def test_a_server_that_does_not_sample_is_pointed_out(task, endpoint, tmp_path, capsys):
    endpoint.answer = lambda body: completion("The sun.")
    result = evoray.run("mopo", task | {"generations": 0}, out=tmp_path)
    assert "server sample?" in capsys.readouterr().err and result.best.test["diversity"] == 0.25


def test_refused_calls_are_named_and_a_bad_key_ends_the_run_resumably(task, endpoint, tmp_path):
    def patchy(body):
        return error(400) if not is_operator(body) and body["seed"] % 9 == 1 else writer(body)

    endpoint.answer = lambda body: error(401) if len(endpoint.calls) > 40 else patchy(body)
    with pytest.raises(evoray.RunError):
        evoray.run("mopo", task, out=tmp_path)
    endpoint.answer = patchy
    result = evoray.resume(tmp_path)
    assert result.status == "finished" and any(member.caveats for member in (result.baseline, *result.front))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"instructions": ["Go out."]}, "Instruction 1 lacks the placeholder, which is {season}"),
        ({"conditions": ["Spring", "spring"]}, "expected different words"),
        ({"objectives": None}, "Nothing judges the texts"),
        ({"objectives": [BRISK, "posts"]}, "'posts' is no module:function"),
        ({"objectives": [f"{HERE}:absent"]}, "absent failed with AttributeError"),
        ({"objectives": ["operator:add"]}, "Expected a function from a text and its condition"),
        ({"objectives": ["masked"]}, "so it needs classifiers"),
        ({"rubrics": {"mean": "It is mean."}}, "'mean' cannot name"),
        ({"model.temperature": 0}, "every text of a prompt would be the same"),
        (
            {"classifiers": {"posts": "recipe:feelings/posts"}},
            "Its labels: anger, disgust, fear, joy, sadness.\nThe conditions: spring, late autumn.",
        ),
    ],
)
def test_bad_input_is_refused_before_any_call(task, endpoint, cli, tmp_path, settings, message):
    ran = cli("run", "mopo", *arguments(task | settings), "--out", tmp_path / "run")
    assert ran.exit_code == 2 and message in ran.stderr
    assert not endpoint.calls and not (tmp_path / "run").exists()


@pytest.mark.long
def test_kills_repeat_only_the_calls_in_flight_and_change_nothing(task, endpoint, tmp_path):
    unbroken, folder = evoray.run("mopo", task, out=tmp_path / "unbroken"), tmp_path / "run"
    needed = Counter(map(json.dumps, endpoint.calls))
    endpoint.calls.clear()
    endpoint.delay = 0.03
    moments = range(20, needed.total() - 10, needed.total() // 4)
    for moment in moments:
        stop_when(start(folder, task, "mopo"), lambda moment=moment: len(endpoint.calls) >= moment, signal.SIGKILL)
    assert outcome(evoray.resume(folder)) == outcome(unbroken)
    assert len(endpoint.calls) - needed.total() <= len(moments) * task["model"]["concurrency"]


def test_a_race_gives_most_children_few_texts_and_all_reported_ones_their_whole_sample(task, endpoint, tmp_path):
    plain, raced = (
        evoray.run("mopo", task | {"texts": 9, "racing": racing}, out=tmp_path / str(racing))
        for racing in (False, True)
    )
    assert raced.usage.rows_scored < 0.7 * plain.usage.rows_scored and raced.gain.low > 0
    with closing(Journal(tmp_path / "True" / "journal.sqlite")) as journal:
        born = {child.id: child.score for each in journal.generations() for child in each.children}
    assert {score.rows for score in born.values()} == {2, 6, 18}
    assert all(born[member.id].rows == 18 for member in raced.front)


def test_a_classifier_is_trained_on_as_many_rows_of_each_label():
    rows = [{"text": str(number), "label": "common" if number else "rare"} for number in range(10)]
    even = with_even_labels(Dataset(["text"], "label", ["common", "rare"], {"train": rows, "test": rows}))
    assert Counter(row["label"] for row in even.splits["train"]) == {"common": 5, "rare": 5}
    assert even.splits["test"] == rows
