"""A recommendation does not break the code that reads the start's replies."""

import json

import pytest

import evoray
from evoray.evaluators.prompt.forms import form_of, forms_to_keep
from evoray.search.outcomes import Outcome
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, chance, spec_of, world
from tests.support import TEAMS, is_operator, is_probe, last_turn

THOUGHT = "The customer writes about an invoice that came twice."


def form(reply, match):
    return form_of(Outcome(reply, {"accuracy": 1}, labels=("billing", "billing")), match, ["Paris"])


@pytest.mark.parametrize(
    ("match", "prompt", "start", "kept", "broken"),
    [
        ("label", "Route it.", "billing", ["billing"], ["Billing", "billing.", "It is billing", "```\nbilling\n```"]),
        ("label", "Route it.", "Billing.", ["Billing.", "billing"], ["**Billing**", f"{THOUGHT} Billing."]),
        ("label", "Reply `Team: NAME`.", "Team: billing", ["Team: billing"], ["billing", "Team - billing"]),
        ("label", "End on Team: NAME", f"{THOUGHT}\nTeam: billing", [f"{THOUGHT * 2}\nTeam: billing"], ["billing"]),
        ("label", "Route it.", '{"team": "billing"}', ['{"team":"billing"}'], ["billing", '```{"team": "billing"}```']),
        ("number", "Add.", "12", ["7", "-1,200.5"], ["3 + 4 = 7", "7 apples"]),
        ("exact", "Name it.", "Paris", ["Paris"], ["The answer is Paris", "```\nParis\n```"]),
        ("set", "Tag it.", '["a", "b"]', ["[]"], ["a, b"]),
        ("set", "Tag it.", "a, b", ["a"], ["Tags: a", "- a\n- b"]),
    ],
)
def test_a_reply_is_valid_if_a_program_for_the_start_could_read_it(match, prompt, start, kept, broken):
    forms = forms_to_keep([form(start, match)] * 10, prompt, match)
    assert [reply for reply in (*kept, *broken) if form(reply, match) in forms] == kept


def searched(endpoint, out, written, **keys):
    """A changed prompt is right far more often. `written(team, way)` is a reply, where the start's way is None."""

    def answer(body):
        if is_operator(body) or is_probe(body):
            return billed(body, f"<add>Go way {body.get('seed', 0) % 997}.</add>")
        ticket, (_, _, rest) = asked_ticket(last_turn(body)), last_turn(body).partition("Go way ")
        way = int(rest.partition(".")[0]) if rest else None
        skill = 0.3 if way is None else 0.8 if way % 2 else 1
        return billed(body, written(TEAMS[TEAMS.index(TRUTH[ticket]) - (chance(ticket) >= skill)], way))

    spec = spec_of(endpoint, examples=0, racing=False, **{"data.limit": {"validation": 24, "test": 16}} | keys)
    endpoint.answer = answer
    return evoray.run(spec, out=out)


def test_prose_does_not_replace_bare_labels_unless_the_user_allows_it(endpoint, cli, tmp_path):
    result = searched(endpoint, tmp_path, lambda team, way: team if way is None or way % 2 else f"It is {team}.")
    assert result.recommended != result.baseline.id and {each.test["validity"] for each in result.front} == {1}
    other = result.baselines["other form"]
    assert (other.test["accuracy"], other.test["validity"]) == (1, 0) and result.best.test["accuracy"] < 1
    assert "constraints.validity.min=0" in cli("show", tmp_path).stdout
    assert evoray.resume(tmp_path, {"constraints.validity.min": 0}).recommended == other.id


def test_fenced_json_does_not_replace_json_that_parses(endpoint, tmp_path):
    rows = ({"ticket": ticket, "answer": {"team": team}} for ticket, team in TRUTH.items())
    (table := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def written(team, way):
        return json.dumps({"team": team}) if way is None else f"```json\n{json.dumps({'team': team})}\n```"

    result = searched(endpoint, tmp_path / "run", written, **{"data.path": str(table), "data.target": "answer"})
    assert result.recommended == result.baseline.id and result.baselines["other form"].test["validity"] == 0


def test_instoptima_does_not_recommend_prose_over_bare_labels(endpoint, cli, tmp_path):
    def answer(body):
        if is_operator(body) or is_probe(body):
            return world(body)
        ticket = asked_ticket(last_turn(body))
        is_start = last_turn(body).startswith("Route the ticket.\n\n")
        return billed(body, TEAMS[len(ticket) % 4] if is_start else f"The answer is **{TRUTH[ticket]}**.")

    spec, endpoint.answer = endpoint.spec(instructions="Route the ticket.", generations=0), answer
    result = evoray.run(spec, out=tmp_path)
    assert result.recommended == result.baseline.id and result.front[0].test["accuracy"] == 1
    assert "have the form of the start's" in cli("show", tmp_path).stdout
