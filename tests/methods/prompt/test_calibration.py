"""Label scoring and its offsets, against an endpoint whose log-probabilities lean towards one label."""

import json
import re
import runpy

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.special import log_softmax

import evoray
from evoray.backends.chat import Reply
from evoray.data.roles import with_confirmation
from evoray.engine.finals import Finals
from evoray.evaluators.prompt.likelihoods import begin_alike, by_label, calibration_rows, offsets
from evoray.methods.prompt.prediction import Anchor
from evoray.report.view import members_of
from evoray.search.budget import Exhausted
from evoray.search.outcomes import Outcome
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, chance, spec_of, world
from tests.support import TEAMS, arguments, is_operator, last_turn, tickets

TOKENS = {"account": "Account", "billing": " bill", "shipping": "ship", "technical": "techn"}


def leaning(body):
    """The true team leads by about 2, but billing gets 4 more. The word "delivery" is a surer sign than "shipping"."""
    if "Other names for" in last_turn(body):
        return billed(
            body, "delivery, " * ("for shipping" in last_turn(body)) + "billing, a far too long name, {ticket}"
        )
    if is_operator(body) or not (ticket := asked_ticket(last_turn(body))):
        return world(body)
    logits = {TOKENS[t]: 2 * (t == TRUTH[ticket]) + 4 * (t == "billing") + 3 * chance(ticket, t) for t in TEAMS}
    logits["deliver"] = 6 * (TRUTH[ticket] == "shipping")
    listed = [{"token": t, "logprob": value} for t, value in zip(logits, log_softmax([*logits.values()]), strict=True)]
    status, reply = billed(body, "billing")
    if body.get("logprobs"):
        reply["choices"][0]["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
    return status, reply


@pytest.fixture
def run(endpoint, tmp_path):
    def start(answer=leaning, **overrides):
        spec = spec_of(endpoint, **{"calibrate": True} | overrides)
        endpoint.answer = answer
        return evoray.run(spec, out=tmp_path / "run", quiet=True)

    return start


def test_the_offsets_undo_a_bias_and_leave_a_sure_and_right_model_alone():
    rng, bias, shares = default_rng(0), np.array([3.0, -1, -2]), [0.6, 0.3, 0.1]
    truths = rng.choice(3, 4000, p=shares)
    fair = log_softmax(2 * (2 * np.eye(3)[truths] + rng.normal(size=(4000, 3))) + np.log(shares), axis=1)
    assert offsets(fair + bias, truths, shares) == pytest.approx(-bias, abs=0.2)
    assert offsets(-20 * (1 - np.eye(3))[[0, 1, 2, 2]], [0, 1, 2, 2], shares) == pytest.approx(0, abs=0.01)


def test_every_label_has_a_row_to_be_fitted_on():
    data = with_confirmation(tickets(), 0.5)
    assert {data.splits["lessons"][place]["team"] for place in calibration_rows(data)} == set(TEAMS)


def test_first_tokens_count_for_the_label_that_they_begin():
    tokens = {"Yes": np.log(0.3), " y": np.log(0.2), "no": np.log(0.4), " ": -3, "The": -9999}
    reply = by_label(Reply("no", logprobs=tokens), {"good": "yes", "bad": "No", "odd": "maybe"})
    assert reply.text == "good" and reply.logprobs == pytest.approx(
        {"good": np.log(0.5), "bad": np.log(0.4), "odd": -30}
    )
    assert by_label(Reply("Well, no", logprobs={"Well": 0.0}), {"bad": "no"}) == Reply("Well, no")


def test_four_rows_tell_which_shift_of_the_labels_is_better():
    data, rng = tickets(), default_rng(0)
    truths = [row["team"] for row in data.splits["validation"]]
    fair = 2 * (np.array(truths)[:, None] == TEAMS) + rng.normal(size=(len(truths), 4))

    def outcomes(lean):
        table = fair + lean * np.eye(4)[0] + 0.2 * rng.normal(size=fair.shape)
        pairs = zip(truths, (TEAMS[place] for place in table.argmax(axis=1)), strict=True)
        return [
            Outcome(b, {"accuracy": a == b}, labels=(a, b), logprobs=[*row])
            for (a, b), row in zip(pairs, table, strict=True)
        ]

    anchor = Anchor({"accuracy": 0.5}, outcomes(3), data, calibrated=False)
    forecasts = [
        anchor.predict(dict(enumerate(outcomes(lean)[:4])), anchor.values)["accuracy"] for lean in (0, 2, 4, 6)
    ]
    assert forecasts == sorted(forecasts, reverse=True) and forecasts[1] > 0.5 > forecasts[2]


def test_the_calibrated_start_is_shown_apart_and_costs_only_its_train_rows(run, endpoint, capsys, tmp_path):
    result = run(generations=0)
    calibrated = result.baselines["calibrated"]
    assert result.baseline.test["accuracy"] < 0.4 < 0.7 < calibrated.test["accuracy"]
    assert result.best == calibrated and calibrated.text == result.baseline.text and not result.baseline.label_bias
    assert min(calibrated.label_bias, key=calibrated.label_bias.get) == "billing"
    assert len({last_turn(body) for body in endpoint.calls}) == len(endpoint.calls) <= 40 + 80 + 40
    evoray.show(result)
    assert "the calibrated start" in capsys.readouterr().out
    assert "Offsets for the labels alone give all of that." in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.long
def test_the_offsets_do_not_depend_on_validation_or_test(run, tmp_path):
    def only_train(body):
        is_train = asked_ticket(last_turn(body)) in {row["ticket"] for row in tickets().splits["train"]}
        return leaning(body if is_train else body | {"messages": [{"role": "user", "content": next(iter(TRUTH))}]})

    usual = run(generations=0).baselines["calibrated"].label_bias
    (tmp_path / "run").rename(tmp_path / "usual")
    assert run(only_train, generations=0).baselines["calibrated"].label_bias == usual


@pytest.mark.long
def test_a_label_word_evolves_and_the_export_gives_the_very_answers_that_were_scored(run, endpoint, tmp_path):
    result = run(generations=6, examples=0, brief="short")
    worded = next(each for each in result.front if each.label_words == {"shipping": "delivery"})
    assert worded.validation["accuracy"] > result.baselines["calibrated"].validation["accuracy"]
    scored = list(endpoint.calls)
    for member in (worded, result.baseline):
        evoray.export(tmp_path / "run", to=tmp_path / member.id, member=member.id)
        send, rows = runpy.run_path(str(tmp_path / member.id / "send.py"))["send"], tickets(test=40).splits["test"]
        assert np.mean([send(row) == row["team"] for row in rows]) == member.test["accuracy"]
    assert all(body in scored for body in endpoint.calls)
    saved = json.loads((tmp_path / worded.id / "prompt.json").read_text())
    assert saved["label_bias"] == worded.label_bias and "label_bias" in saved["rule"]


def test_a_model_that_knows_no_label_is_scored_on_yes_and_no(endpoint, tmp_path):
    def answer(body):
        if not body.get("logprobs"):
            return billed(body, f"Sort each case, in way {body['seed']}.")
        number = int(re.findall(r"Case (\d+)", last_turn(body))[-1])
        logits = {"odd": chance(number, 0), "even": chance(number, 1), "yes": number % 2, "no": 1 - number % 2}
        listed = [{"token": token, "logprob": value - 2} for token, value in logits.items()]
        status, reply = billed(body, "odd")
        reply["choices"][0]["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
        return status, reply

    endpoint.answer, rows = answer, (f"Case {n},{'odd' if n % 2 else 'even'}\n" for n in range(200))
    (tmp_path / "cases.csv").write_text("text,label\n" + "".join(rows))
    settings = {"data.path": tmp_path / "cases.csv", "model": {"name": "mock", "base_url": endpoint.url}}
    settings |= {"calibrate": True, "generations": 1, "population": 2, "examples": 0, "brief": "short"}
    best = evoray.run("prompt", settings, out=tmp_path / "run", quiet=True).best
    assert (best.label_words, best.test["accuracy"]) == ({"odd": "yes", "even": "no"}, 1)


def test_offsets_that_clearly_lose_on_validation_get_no_confirmation(run):
    trained = {row["ticket"] for row in tickets().splits["train"]}

    def leaning_only_on_train(body):
        status, reply = leaning(body)
        for each in reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]:
            each["logprob"] += (8 if asked_ticket(last_turn(body)) in trained else -4) * (each["token"] == " bill") - 8
        return status, reply

    result = run(leaning_only_on_train, generations=0)
    assert result.baselines["calibrated"].validation["accuracy"] < result.baseline.validation["accuracy"] - 0.1
    assert result.best == result.baseline and not result.confirmation


def test_new_rows_are_scored_with_the_offsets_of_the_run(run, endpoint, tmp_path):
    result = run(generations=0)
    (tmp_path / "new.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in tickets().splits["test"][:20]))
    endpoint.calls.clear()
    again = evoray.evaluate(tmp_path / "run", {"data.path": tmp_path / "new.jsonl"}, quiet=True)
    assert again.best.label_bias == result.best.label_bias and len(endpoint.calls) == 20
    assert again.baselines["calibrated"].test == again.best.test


def test_an_endpoint_is_not_asked_for_logprobs_unless_the_user_chooses_that(run, endpoint):
    assert not run(calibrate=None, generations=1).baselines and not any("logprobs" in body for body in endpoint.calls)


def test_an_endpoint_without_logprobs_ends_the_run_at_its_first_rows(run, endpoint):
    with pytest.raises(evoray.RunError, match="gives no logprobs"):
        run(world)
    assert len(endpoint.calls) <= 32


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scoring=generate", "needs scoring=labels"),
        ("match=exact", "and match=label"),
        ("data.labels={shipping: billed}", "'billed', 'billing' begin alike"),
    ],
)
def test_what_cannot_be_calibrated_is_refused_before_any_call(cli, endpoint, tmp_path, setting, message):
    ran = cli("run", "prompt", *arguments(spec_of(endpoint, calibrate=True)), setting, "--out", tmp_path / "run")
    assert (ran.exit_code, endpoint.calls) == (2, []) and message in ran.stderr


@pytest.mark.parametrize(
    ("words", "are_alike"),
    [("P1 p2", True), ("10 11", True), ("A+ A-", True), ("no not", True), ("\u6b63\u9762 \u6b63\u5e38", True)]
    + [(words, False) for words in ("sports sci/tech", "negative neutral", "1 2", "A B")],
)
def test_words_begin_alike_where_their_shared_start_may_be_a_token(words, are_alike):
    assert bool(begin_alike(words.split())) == are_alike


def test_the_table_has_the_start_and_the_calibrated_start_once_each(run):
    result = run(generations=0)
    assert [label for label, _ in members_of(result)] == ["start", f"* {result.recommended} = calibrated"]


def test_a_cap_that_ends_the_confirmation_leaves_the_calibrated_start_that_validation_confirms(run, monkeypatch):
    async def exhausted(*arguments):
        raise Exhausted("calls")

    monkeypatch.setattr(Finals, "_compare", exhausted)
    result = run(generations=0)
    assert result.best == result.baselines["calibrated"] and result.confirmation[0].rows == result.rows["validation"]


def test_labels_cost_one_token_unless_none_is_among_the_likeliest_first_tokens(run, endpoint, tmp_path):
    def wordy_at_times(body):
        if not (ticket := asked_ticket(last_turn(body))) or TRUTH[ticket] != "account":
            return leaning(body)
        is_short = body["max_completion_tokens"] == 1
        status, reply = billed(body, "It" if is_short else "It is account")
        first = {"token": "It", "logprob": 0.0}
        reply["choices"][0]["logprobs"] = {"content": [first | {"top_logprobs": [first]}]}
        reply["choices"][0]["finish_reason"] = "length" if is_short else "stop"
        return status, reply

    result = run(wordy_at_times, calibrate=False, scoring="labels", generations=0)
    longer = {TRUTH[asked_ticket(last_turn(body))] for body in endpoint.calls if body["max_completion_tokens"] > 1}
    assert longer == {"account"} and result.best.test["accuracy"] >= 0.5
    evoray.export(tmp_path / "run", to=tmp_path / "export")
    send, rows = runpy.run_path(str(tmp_path / "export" / "send.py"))["send"], tickets(test=40).splits["test"]
    assert np.mean([send(row) == row["team"] for row in rows]) == result.best.test["accuracy"]
