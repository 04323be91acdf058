"""Programs of several prompts that call their model through evoray, in plain Python and in DSPy."""

import json
import re
from contextlib import suppress
from itertools import count

import pytest

import evoray
from tests.methods.prompt.support import TRUTH, billed, chance
from tests.support import CHAT, error, is_operator, last_turn, tickets

PARTS = {"read": "Read the ticket.", "route.team": "Name the team."}


def two_steps(body):
    """Each step loses the ticket in most rows, unless its prompt says "carefully"."""
    if is_operator(body):
        return billed(body, f"<reason>Care.</reason><add>Work carefully, way {body['seed'] % 1000}.</add>")
    system, text = body["messages"][0]["content"], last_turn(body)
    ticket = max((each for each in TRUTH if each in text), key=len, default="lost")
    is_lost = "carefully" not in system and chance(ticket, "Read" in system) < 0.4
    said = "lost" if is_lost else ticket if "Read" in system else TRUTH.get(ticket, "lost")
    field = "gist" if "Read" in system else "team"
    return billed(body, json.dumps({field: said}) if "output fields" in system else said)


def program(parts, rows, ask):
    def step(name, text):
        return ask([{"role": "system", "content": parts[name]}, {"role": "user", "content": text}])

    for row in rows:
        team = step("route.team", gist := step("read", row["ticket"]))
        yield {
            "score": team == row["team"],
            "feedback": {"read" if gist == "lost" else "route.team": "It is lost here."},
        }


def settings_of(endpoint, **overrides):
    endpoint.answer = two_steps
    model = endpoint.spec()["model"] | {"price": {"input": 2, "output": 2}}
    limit = {"train": 90, "validation": 24, "test": 24}
    return {"model": model, "data.limit": limit, "population": 4, "generations": 3} | overrides


def run(endpoint, out, pipeline=program, answer=two_steps, **overrides):
    settings = settings_of(endpoint, pipeline=pipeline, parts=PARTS, **{"data.path": "recipe:tickets"} | overrides)
    endpoint.answer = answer
    return evoray.run("prompt", settings, out=out)


def test_both_parts_evolve_with_their_own_feedback_and_every_call_is_priced(endpoint, tmp_path):
    result = run(endpoint, tmp_path / "run")
    assert result.best.test["score"] == 1 and all("carefully" in text for text in result.best.parts.values())
    assert [each.name for each in result.objectives] == ["score", "cost"] and result.baseline.parts == PARTS
    assert (
        result.best.test["cost"] == pytest.approx(2e-6 * result.best.test["tokens"]) and result.best.test["calls"] == 2
    )
    assert result.usage.calls == len(endpoint.calls) == len({json.dumps(body) for body in endpoint.calls})
    assert result.usage.usd == pytest.approx(2e-6 * sum(sum(two_steps(b)[1]["usage"].values()) for b in endpoint.calls))
    for brief in (last_turn(body) for body in endpoint.calls if "Change the part 'read'" in last_turn(body)):
        assert "\u27e6" in brief.partition('"route.team">\n')[2][0]
        assert brief.count("Feedback: It is lost here") == len(
            re.findall(r"Call 1: system '\[read]', user .*'lost'", brief)
        )
    saved = json.loads((evoray.export(tmp_path / "run", to=tmp_path / "export") / "prompt.json").read_text())
    again = run(endpoint, tmp_path / "again", generations=0, start_from=tmp_path / "export")
    assert saved["parts"] == result.best.parts == again.best.parts


def test_a_cap_holds_and_spoils_no_score_even_if_the_program_swallows_every_error(endpoint, tmp_path):
    def careless(parts, rows, ask):
        with suppress(Exception):
            return list(program(parts, rows, ask))
        return [0] * len(rows)

    result = run(endpoint, tmp_path, careless, generations=60, budget={"calls": 900})
    assert result.cap == "calls" and len(endpoint.calls) <= 900 and result.best.test
    assert all(each.validation["calls"] == 2 for each in result.front)


def test_a_row_that_raises_is_wrong_and_one_that_the_server_fails_is_not(endpoint, tmp_path):
    first, second, *_ = (row["ticket"] for row in tickets(test=24).splits["test"])

    def fragile(parts, rows, ask):
        return [1 / (row["ticket"] != first) * bool(ask(row["ticket"])) for row in rows]

    result = run(
        endpoint, tmp_path, fragile, lambda b: error(503) if second in last_turn(b) else two_steps(b), generations=0
    )
    assert result.best.test["score"] == pytest.approx(22 / 23)
    assert result.best.caveats["test"] == {"the pipeline failed with ZeroDivisionError": 1, "unanswered: HTTP 503": 1}


def test_a_revoked_key_ends_the_run_and_resume_pays_for_nothing_twice(endpoint, tmp_path):
    served = count()
    with pytest.raises(evoray.RunError):
        run(endpoint, tmp_path, answer=lambda body: two_steps(body) if next(served) < 120 else error(401))
    paid, endpoint.calls, endpoint.answer = endpoint.calls[:110], [], two_steps
    assert evoray.resume(tmp_path).best.test["score"] == 1 and not any(body in paid for body in endpoint.calls)


def test_a_program_that_always_fails_ends_the_run_with_its_error(endpoint, tmp_path):
    with pytest.raises(evoray.RunError, match="KeyError: 'typo'"):
        run(endpoint, tmp_path, lambda parts, rows, ask: [parts["typo"]])


@pytest.mark.long
def test_a_dspy_program_comes_back_with_better_instructions_and_the_same_demos(endpoint, tmp_path):
    from evoray.dspy import optimize

    import dspy  # isort: skip

    class Router(dspy.Module):
        def __init__(self):
            self.read = dspy.Predict(dspy.Signature("ticket -> gist", PARTS["read"]))
            self.route = dspy.Predict(dspy.Signature("gist -> team", PARTS["route.team"]))

        def forward(self, ticket, level):
            assert isinstance(level, int)
            return self.route(gist=self.read(ticket=ticket).gist)

    examples = [dspy.Example(ticket=t, level=1, team=team).with_inputs("ticket", "level") for t, team in TRUTH.items()]
    router = Router()
    router.route.demos = [{"gist": "A refund.", "team": "billing"}]
    arguments = router, examples, lambda example, prediction, trace: example.team == prediction.team
    best = optimize(*arguments, settings_of(endpoint, generations=5), out=tmp_path)
    assert isinstance(best, Router) and all("carefully" in each.signature.instructions for each in best.predictors())
    assert router.read.signature.instructions == PARTS["read"] and best.route.demos == router.route.demos
    assert best.read.lm is None and evoray.load(tmp_path).usage.calls == len(endpoint.calls)
    optimize(*arguments, settings_of(endpoint, generations=6), out=tmp_path)
    assert evoray.load(tmp_path).generations == 6
    with pytest.raises(evoray.InputError, match="on other examples"):
        optimize(router, examples[1:], arguments[2], settings_of(endpoint), out=tmp_path)
    with pytest.raises(evoray.InputError, match="changed after this run was scored"):
        optimize(router, examples, lambda example, prediction: 1, settings_of(endpoint, generations=6), out=tmp_path)


@pytest.mark.long
def test_a_program_calls_an_embedded_model(endpoint, tmp_path):
    def greeting(parts, rows, ask):
        return [len(ask(f"{parts['read']} {row['ticket']}", max_tokens=4)) > 0 for row in rows]

    small = {"data.limit": {"train": 8, "validation": 8, "test": 8}, "operator": endpoint.spec()["model"]}
    result = run(endpoint, tmp_path, greeting, model={"name": CHAT}, generations=0, actors=1, **small)
    assert result.best.test["score"] == result.best.test["calls"] == 1 and result.usage.calls == 16


def test_calls_is_an_objective_that_is_minimised(endpoint, tmp_path):
    def retrying(parts, rows, ask):
        tries = 1 if "carefully" in parts["read"] else 3
        return [len({ask(f"{n} {row['ticket']}") for n in range(tries)}) > 0 for row in rows]

    result = run(endpoint, tmp_path, retrying, objectives=["score", "calls"], instructions=None, generations=0)
    assert [each.maximize for each in result.objectives] == [True, False] and result.best.test["calls"] == 3


def test_a_program_that_retrieves_from_train_is_never_scored_on_a_train_row(endpoint, tmp_path):
    seen = set()

    def watching(parts, rows, ask):
        seen.update(row["ticket"] for row in rows)
        return program(parts, rows, ask)

    result = run(endpoint, tmp_path, watching, generations=2)
    assert result.confirmation[0].rows == 40 and seen.isdisjoint(row["ticket"] for row in tickets().splits["train"])


@pytest.mark.parametrize("cap", ["tokens", "usd"])
def test_a_cap_that_cannot_count_a_programs_own_calls_is_refused(endpoint, tmp_path, cap):
    with pytest.raises(evoray.InputError, match=f"budget.{cap}: evoray cannot see"):
        run(endpoint, tmp_path, lambda parts, rows: [1] * len(rows), budget={cap: 10**6})


@pytest.mark.long
def test_each_row_of_a_program_that_makes_its_own_calls_counts_as_a_call(endpoint, tmp_path):
    def paying(parts, rows):
        with (tmp_path / "paid").open("a") as paid:
            paid.write("x" * len(rows))
        return ["carefully" in parts["read"] or len(row["ticket"]) % 2 for row in rows]

    keys = {"operator": endpoint.spec()["model"], "actors": 1, "generations": 50, "budget": {"calls": 500}}
    result = run(endpoint, tmp_path / "run", paying, **keys)
    assert 300 < len((tmp_path / "paid").read_text()) + len(endpoint.calls) == result.usage.calls <= 500
    assert result.best.test
