"""Whole runs of the `prompt` recipe against an endpoint."""

import csv
import itertools
import json
import re
from urllib.request import Request, urlopen

import pytest

import evoray
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, spec_of, world
from tests.support import arguments, error, is_operator, last_turn, outcome, tickets


@pytest.fixture
def run(endpoint, tmp_path):
    folders = itertools.count()

    def start(answer=None, **overrides):
        spec = spec_of(endpoint, **{"data.limit": {"validation": 34, "test": 40}} | overrides)
        endpoint.answer = answer or world
        endpoint.calls.clear()
        return evoray.run(spec, out=tmp_path / str(next(folders)), quiet=True)

    return start


def table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return {"data.path": path, "data.limit": None}


def test_it_finds_the_better_prompt_and_says_that_the_gain_is_real(run, capsys):
    result = run(generations=4, **{"model.price": {"input": 0, "output": 0}})
    assert "carefully" in result.best.text and result.status == "finished"
    assert result.gain.mean == pytest.approx(result.best.test["accuracy"] - result.baseline.test["accuracy"])
    assert 0 < result.gain.low < result.gain.mean and not result.gain.within_noise
    for member in result.front:
        low, high = member.intervals["accuracy"]
        assert low <= member.test["accuracy"] <= high and member.validation["cost"] == member.validation["tokens"]
    assert sum(each["births"] for each in result.operators.values()) == 24
    evoray.show(result)
    assert "is a real gain" in capsys.readouterr().out


def test_a_gain_that_is_luck_is_called_noise(run, capsys):
    def indifferent(body):
        return world(json.loads(json.dumps(body).replace("carefully", "well").replace("Team: ", "")))

    start = "Please be so kind as to route this ticket to a team."
    result = run(indifferent, instructions=[start], examples=0, tolerance=0.3)
    assert result.gain.within_noise and result.best.test["cost"] < result.baseline.test["cost"]
    evoray.show(result)
    assert "is within noise" in capsys.readouterr().out


def test_racing_scores_fewer_rows_and_reports_only_full_scores(run, endpoint):
    plain, raced = (run(racing=racing, instructions=["Route carefully."]) for racing in (False, True))
    assert raced.usage.rows_scored < plain.usage.rows_scored and raced.usage.calls == len(endpoint.calls)
    asked = {last_turn(body) for body in endpoint.calls}
    for member in raced.front:
        rows = tickets(validation=34).splits["validation"]
        assert all(member.template.content.replace("{ticket}", row["ticket"]) in asked for row in rows)


def test_held_out_rows_enter_no_prompt_even_where_train_has_them_too(run, endpoint, tmp_path):
    splits = tickets(train=12, validation=16, test=8).splits
    for name, rows in (splits | {"train": [*splits["train"], *splits["validation"], *splits["test"]]}).items():
        table(tmp_path / f"{name}.csv", [("ticket", "team"), *(row.values() for row in rows)])
    result = run(generations=5, **{"data.path": tmp_path, "data.limit": None})
    held_out = [row["ticket"] for name in ("validation", "test") for row in splits[name]]
    for body in endpoint.calls:
        text = "".join(turn["content"] for turn in body["messages"])
        assert [each for each in held_out if each in text] in ([], [not is_operator(body) and asked_ticket(text)])
        assert all(TRUTH[ticket] == team for ticket, team in re.findall(r"Ticket: (.*)\nTeam: (\w+)", text))
    assert result.operators["reflection"]["births"] and result.operators["more examples"]["births"]


def test_frozen_parts_and_the_rows_place_survive_every_operator(run, endpoint):
    start = "You sort mail. Never guess! Read {ticket} and pick a team.\nOne word only."
    run(instructions=[start], frozen=["Never guess!", "One word only."], keep=[], brief="short", generations=5)
    prompts = [last_turn(body) for body in endpoint.calls if not is_operator(body)]
    assert all(re.search(r"(?s)Never guess! .*\nOne word only\.", each) and asked_ticket(each) for each in prompts)
    assert any("You sort mail" not in each for each in prompts)
    assert not any("Never guess" in last_turn(body) for body in endpoint.calls if is_operator(body))


def test_constraints_bound_the_front_and_can_be_relaxed_when_nothing_meets_them(run, tmp_path):
    assert all(each.validation["tokens"] <= 24 for each in run(constraints={"tokens": {"max": 24}}).front)
    assert all(
        each.validation["tokens"] <= 22 for each in evoray.resume(tmp_path / "0", {"constraints.tokens.max": 22}).front
    )
    with pytest.raises(evoray.InputError, match="and no f1"):
        evoray.resume(tmp_path / "0", {"constraints.f1.min": 0.1})
    with pytest.raises(evoray.RunError, match=r"No candidate meets the constraints. The nearest has tokens \d"):
        run(constraints={"tokens": {"max": 2}})
    assert evoray.load(tmp_path / "1").usage.rows_scored < 34 * evoray.load(tmp_path / "1").usage.candidates
    assert evoray.resume(tmp_path / "1", {"constraints.tokens.max": 50}).best.test


def test_a_failed_run_resumes_to_the_same_result_and_pays_for_nothing_twice(run, endpoint, tmp_path):
    unbroken, served = run(generations=3), itertools.count()
    with pytest.raises(evoray.RunError):
        run(lambda body: world(body) if next(served) < 250 else error(401), generations=3)
    endpoint.answer = world
    assert outcome(evoray.resume(tmp_path / "1")) == outcome(unbroken)
    assert len(endpoint.calls) <= unbroken.usage.calls + 12


@pytest.mark.parametrize("method", [{}, {"method": "instoptima", "objectives": ["accuracy"], "generations": 1}])
def test_the_export_repeats_the_very_requests_that_were_scored(run, endpoint, cli, tmp_path, method):
    def picky(body):
        return error(400, "Unsupported", param="temperature") if "temperature" in body else world(body)

    result = run(
        picky, instructions=['Route {"as": "JSON"} carefully.'], **{"model.extra_body": {"top_k": 1}}, **method
    )
    scored = list(endpoint.calls)
    assert cli("export", tmp_path / "0", "--to", tmp_path / "out").exit_code == 0
    saved, right = json.loads((tmp_path / "out/prompt.json").read_text()), []
    assert (tmp_path / "out/prompt.txt").read_text() == saved["messages"][0]["content"]
    for row in tickets(test=40).splits["test"]:
        content = saved["messages"][0]["content"].replace(saved["placeholders"]["ticket"], row["ticket"])
        body = saved["request"] | {"messages": [{"role": "user", "content": content}]}
        assert body in scored
        reply = json.load(urlopen(Request(f"{saved['base_url']}/chat/completions", json.dumps(body).encode())))
        right.append(row["team"] in reply["choices"][0]["message"]["content"].lower())
    assert sum(right) / 40 == pytest.approx(result.best.test["accuracy"])


def test_numbers_are_read_from_worked_answers_and_unmatched_ones_are_shown(run, tmp_path, capsys):
    def calculator(body):
        asked = re.findall(r"Triple (\d+)", last_turn(body))
        if is_operator(body) or not asked:
            return world(body)
        number = int(asked[-1])
        return billed(body, f"3 x {number}, so the answer is **{3 * number:,}**. (2 steps)" if number % 5 else "Dunno")

    rows = [(f"Triple {7 * number + 300}.", 21 * number + 900) for number in range(120)]
    result = run(calculator, generations=1, **table(tmp_path / "sums.csv", [("question", "answer"), *rows]))
    missed = result.best.caveats["test"]["answered with no number"]
    assert result.best.test["accuracy"] == pytest.approx(1 - missed / 30) and result.best.unmatched == {"Dunno": missed}
    evoray.show(result)
    assert f"{missed} 'Dunno'" in capsys.readouterr().out


def test_77_labels_stay_listed_and_match_without_their_underscores(run, endpoint, tmp_path, cli):
    def reader(body):
        asked = re.findall(r"About card (\d+)", last_turn(body))
        return world(body) if is_operator(body) else billed(body, f"It is Card issue {asked[-1]}.")

    rows = [(f"About card {number % 77}, case {number}.", f"card_issue_{number % 77}") for number in range(308)]
    data = table(tmp_path / "bank.csv", [("text", "label"), *rows])
    result = run(reader, objectives=["f1", "cost"], brief="short", **data)
    assert result.baseline.test["f1"] == result.baseline.test["accuracy"] == 1
    assert result.baseline.text.count("card_issue_") == 77
    said = cli("run", "prompt", f"data.path={data['data.path']}", "--dry-run").stderr
    [summary] = (line for line in said.splitlines() if line.startswith("Labels"))
    assert summary.startswith("Labels: 77, such as 'card_issue_0'") and len(summary) < 120
    assert not any(last_turn(body).count("card_issue_") > 9 for body in endpoint.calls if is_operator(body))


def test_a_function_and_a_judge_are_metrics_and_their_feedback_reaches_the_reflection(run, endpoint):
    def polite(answer, row):
        if "shipping" in answer:
            raise KeyError(answer)
        return answer.endswith("."), f"End {row['team']} with a stop."

    def judged(body):
        rating = "5" if re.match("Text: [A-Z]", last_turn(body)) else "2"
        return billed(body, rating) if "Rubric:" in last_turn(body) else world(body)

    result = run(judged, objectives=[polite, "tidy", "cost"], rubrics={"tidy": "It is capitalised."}, generations=4)
    name, scores = result.objectives[0].name, result.baseline.test
    assert scores[name] == scores["accuracy"] and scores["tidy"] == pytest.approx(0.25 + 0.75 * scores["accuracy"])
    assert f"{name} failed with KeyError" in result.baseline.caveats["test"]
    assert any(re.search("Feedback: Rated 2 of 5.* with a stop", last_turn(body)) for body in endpoint.calls)


def test_long_answers_are_scored_by_rouge(run, tmp_path):
    rows = [(f"Report {number} is long.", f"the report {number} was read") for number in range(40)]
    data = table(tmp_path / "news.csv", [("text", "summary"), *rows])
    result = run(lambda body: world(body) if is_operator(body) else billed(body, "The report was read."), **data)
    assert result.objectives[0].name == "rougeL" and result.best.test["rougeL"] == pytest.approx(8 / 9)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("objectives=[cost]", "Add a metric"),
        ("objectives=[acuracy,cost]", "has no 'acuracy'"),
        ("constraints.token.max=9", "has no 'token'"),
        ("frozen=Hello", "has to stand in each of the instructions"),
        ("match=number", "Numbers are expected"),
        ("pipeline=nowhere:score", "No module named 'nowhere'"),
        ("model.extra_body={n: 3}", "n and stream cannot be set"),
        ("budget.usd=1", "needs model.price.input"),
        ("model.price.input=1", "expected both input and output"),
        ("budget.calls=300", "budget.calls=300 is too small"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, endpoint, tmp_path, setting, message):
    ran = cli("run", "prompt", *arguments(spec_of(endpoint)), setting, "--out", tmp_path / "run")
    assert (ran.exit_code, endpoint.calls, (tmp_path / "run").exists()) == (2, [], False)
    assert message in ran.stderr
