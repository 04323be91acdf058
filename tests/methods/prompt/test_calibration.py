"""Label scoring and its offsets, against an endpoint whose log-probabilities lean towards one label."""

import asyncio
import json
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.special import log_softmax

import evoray
from evoray.endpoints.chat import Reply
from evoray.engine.specs import read_spec
from evoray.methods.prompt.label_words import LabelWords
from evoray.methods.prompt.prediction import Anchor
from evoray.prompts.likelihoods import by_label, calibration_rows, offsets
from evoray.prompts.operators import Operators
from evoray.prompts.outcomes import Outcome
from evoray.prompts.task import with_confirmation
from evoray.search.interfaces import Candidate, Score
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


def test_the_calibrated_start_is_shown_apart_and_costs_only_its_train_rows(run, endpoint, capsys):
    result = run(generations=0)
    calibrated = result.baselines["calibrated"]
    assert result.baseline.test["accuracy"] < 0.4 < 0.7 < calibrated.test["accuracy"]
    assert result.best == calibrated and calibrated.text == result.baseline.text and not result.baseline.label_bias
    assert min(calibrated.label_bias, key=calibrated.label_bias.get) == "billing"
    assert len({last_turn(body) for body in endpoint.calls}) == len(endpoint.calls) <= 40 + 80 + 40
    evoray.show(result)
    assert "the calibrated start" in capsys.readouterr().out


def test_the_offsets_do_not_depend_on_validation_or_test(run, tmp_path):
    def only_train(body):
        is_train = asked_ticket(last_turn(body)) in {row["ticket"] for row in tickets().splits["train"]}
        return leaning(body if is_train else body | {"messages": [{"role": "user", "content": next(iter(TRUTH))}]})

    usual = run(generations=0).baselines["calibrated"].label_bias
    (tmp_path / "run").rename(tmp_path / "usual")
    assert run(only_train, generations=0).baselines["calibrated"].label_bias == usual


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


def chosen_words(columns, similar):
    """The words that are chosen for an embedded model, where the operator model knows no other names."""
    data, truths = tickets(), np.arange(64) % 4

    async def ask(request):
        return Reply("")

    async def similar_words(role):
        return [similar.get(team, []) for team in data.labels]

    async def word_table(genome, words):
        noise = default_rng(0).normal(size=(64, 4))
        table = 2 * np.eye(4)[truths] + noise
        return np.transpose([table[:, columns(word)[0]] + columns(word)[1] for word in words]), list(truths)

    spec = read_spec("prompt", {"data.path": "given", "scoring": "labels", "calibrate": False})
    scorer = SimpleNamespace(spec=spec, word_table=word_table, grading=SimpleNamespace(similar_words=similar_words))
    parent = Candidate("a", 0, "", (), {"definition": "Route it.", "examples": []}, Score())
    words = LabelWords(Operators(ask, data, 1, False, 0), scorer, lambda genome: genome)
    return asyncio.run(words.choose(parent, default_rng(0))).genome.get("words")


def test_a_word_of_the_models_own_takes_the_place_of_a_label_that_it_favours():
    own = {"invoice": (1, 0), "bills": (1, -4), "billing": (1, 4), "Billing": (1, 3), "technical!": (1, 0)}
    similar = {"billing": ["technical!", "bills", "invoice"]}
    words = chosen_words(lambda word: own.get(word) or (tickets().labels.index(word.lower()), 0), similar)
    assert words == {"billing": "invoice"}


def test_a_child_is_not_marked_down_for_knowing_what_the_anchor_does_not():
    data, rng = tickets(), default_rng(0)
    truths = [row["team"] for row in data.splits["validation"]]
    signal, lean = np.array(truths)[:, None] == TEAMS, np.eye(4)[0]

    def outcomes(table):
        return [
            Outcome(a, {"accuracy": 1}, labels=(a, a), logprobs=[*row]) for a, row in zip(truths, table, strict=True)
        ]

    noises = rng.normal(size=(2, len(truths), 4))
    anchor = Anchor({"accuracy": 0.5}, outcomes(signal + noises[0] + 2 * lean), data, calibrated=False)
    seen = dict(enumerate(outcomes(signal + noises[1] + 2 * lean)[:24]))
    assert anchor.predict(seen, anchor.values)["accuracy"] == pytest.approx(0.5, abs=0.04)


def test_a_short_budget_does_not_spend_its_finals_on_wordings_that_lose_the_bias_with_the_task(run):
    def world(body):
        prompt = last_turn(body)
        if is_operator(body) or "Other names for" in prompt:
            way = int(1e4 * chance(prompt, body.get("seed")))
            return billed(
                body, "invoice" if "names for billing" in prompt else f"Ticket {way}, {way + 1} or {way + 2}?"
            )
        ticket, knows = asked_ticket(prompt) or "", "Route it carefully" in prompt
        logits = {TOKENS[t]: 3 * chance(ticket, t) + 2 * knows * (t == TRUTH.get(ticket)) for t in TEAMS}
        logits |= {"invoice": logits[" bill"], " bill": logits[" bill"] + 4 * knows}
        listed = [{"token": token, "logprob": value - 10} for token, value in logits.items()]
        status, reply = billed(body, "billing")
        reply["choices"][0]["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
        return status, reply

    settings = {"calibrate": False, "scoring": "labels", "brief": "short", "examples": 0, "generations": 50}
    result = run(world, instructions=["Route it carefully."], budget={"calls": 800}, **settings)
    assert result.operators["question"]["births"] and result.best.label_words == {"billing": "invoice"}
    assert result.baseline.test["accuracy"] < 0.4 < 0.7 < result.best.test["accuracy"]
