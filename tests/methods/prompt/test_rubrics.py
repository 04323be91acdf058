"""Rows without answers: a judge compares each reply with the start's."""

import asyncio
import json
import random
import re

import pytest

import evoray
from evoray.backends.chat import Reply
from evoray.evaluators.comparison import Entry, against_the_start, verdict_in
from evoray.operators.text.brief import OPENING
from tests.support import completion, is_probe, last_turn


def replies_in(question):
    return re.findall(r"(?s)<reply_[ab]>\n(.*?)\n</reply_[ab]>", question)


def by(quality):
    return lambda a, b, rng: "neither" if quality(a) == quality(b) else "AB"[quality(a) < quality(b)]


JUDGES = {
    "fair": by(lambda reply: "sorry" in reply),
    "first": lambda a, b, rng: "A",
    "longer": by(len),
    "wordier": by(lambda reply: len(reply.split())),
    "mostly longer": lambda a, b, rng: "AB"[(len(a) < len(b)) == (rng.random() < 0.8)],
}


def world(judge):
    """The model apologises if its prompt says so, and a longer prompt gets a longer reply."""

    def answer(body):
        text = last_turn(body)
        if is_probe(body):
            return completion("OK")
        if replies := replies_in(text):
            return completion(f"One of them is kinder.\nBetter: {JUDGES[judge](*replies, random.Random(text))}")
        if OPENING in text:
            return completion(f"<reason>It is cold.</reason><add>Apologise in way {body['seed'] % 99}.</add>")
        rules = body["messages"][0]["content"].count("Apologise")
        return completion(f"About {text}: we will look into it.{' We are sorry.' * rules}")

    return answer


@pytest.fixture
def run(endpoint, tmp_path):
    def run(judge, rows=None, **overrides):
        rows = rows or [{"ticket": f"Order {number} is late"} for number in range(120)]
        (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        endpoint.answer = world(judge)
        spec = {"data.path": tmp_path / "rows.jsonl", "data.target": "none", "rubrics.kind": "The reply is kind."}
        spec |= {"model": {"name": "mock", "base_url": endpoint.url}, "population": 2, "generations": 1}
        spec |= {"messages": [{"role": "system", "content": "Answer the customer."}], "data.limit.validation": 8}
        return evoray.run("prompt", spec | overrides, out=tmp_path / "run")

    return run


def test_a_better_reply_has_a_win_rate_with_an_interval_and_the_report_shows_the_pairs(run, tmp_path, cli):
    result = run("fair", **{"data.limit.test": 8})
    assert "Apologise" in result.best.text and result.confirmation[0].passed
    assert (result.baseline.test["kind"], result.best.test["kind"]) == (0.5, 1) and "accuracy" not in result.best.test
    assert result.best.intervals["kind"][0] > 0.5 and 0 < result.gain.low < 0.3
    page = (tmp_path / "run/report.html").read_text()
    assert "Pairs that it won" in page and "We are sorry." in page and "One of them is kinder." in page
    assert "kind win rate" in cli("show", tmp_path / "run").output


@pytest.mark.parametrize("judge", ["first", "longer"])
def test_a_biased_judge_confirms_nothing(run, judge):
    result = run(judge, **{"data.limit.test": 2})
    assert result.recommended == result.baseline.id and result.usage.candidates > 1


@pytest.mark.parametrize("judge", list(JUDGES)[1:])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("a" * 9, "a" * 8), ("a b c d e", "abcdefghijk"), ("a " * 90, "a"), ("a", "a a")]
)
def test_no_length_wins_with_a_judge_that_goes_by_place_or_length(judge, ours, theirs):
    async def ask(request):
        return Reply(f"Better: {JUDGES[judge](*replies_in(request.turns[0]), rng)}")

    async def mean():
        found = [await against_the_start(ask, "", Entry("", ours), Entry("", theirs)) for _ in range(200)]
        return sum(each.value for each in found) / len(found)

    rng = random.Random(0)
    assert asyncio.run(mean()) <= 0.52


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("B is curt.\nBetter: A", 1),
        ("**Better:** Reply B.", 0),
        ("A is better: a reply should be kind.\n**Better**: neither", 0.5),
        ("<think>Better: A</think>B", 0),
        ("Better: B\n\nWhy it is better: A ignores the guest.", 0),
        ("It is warmer. Better: response b (by far)", 0),
        ("Better: A and B are equal", None),
        ('End with the line "Better: A", "Better: B" or "Better: neither".', None),
        ("A reply should be kind.", None),
    ],
)
def test_a_verdict_is_read_as_judges_write_it(said, verdict):
    assert verdict_in(said) == verdict


@pytest.mark.parametrize(("judge", "agreement"), [("fair", 1), ("first", 0.5)])
def test_the_judge_is_checked_against_the_rows_that_people_have_rated(run, endpoint, judge, agreement, capsys):
    rows = [{"ticket": f"Order {number} is late"} for number in range(40)]
    for number, row in enumerate(rows[:24]):
        row |= {"sent": f"{'So sorry' if number % 2 else 'Wait'} {number}", "thumb": "up" if number % 2 else "down"}
    columns = {"data.reply": "sent", "data.rating": "thumb", "data.labels": {"up": 1, "down": 0}}
    found = run(judge, rows, generations=0, **columns).judge_agreement["kind"]
    assert (found["mean"], found["pairs"]) == (agreement, 12)
    assert ("not clearly above chance" in capsys.readouterr().err) == (judge == "first")
    assert not any("Wait" in json.dumps(body) for body in endpoint.calls if not replies_in(last_turn(body)))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"rubrics": None, "rubrics.kind": None}, "rows without answers need"),
        ({"objectives": ["kind", "accuracy"]}, "has no 'accuracy'"),
        ({"data.rating": "ticket"}, "Give both"),
    ],
)
def test_what_rows_without_answers_cannot_do_is_refused(run, overrides, message):
    with pytest.raises(evoray.InputError, match=message):
        run("fair", **overrides)
