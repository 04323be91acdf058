"""Whole runs on a team's chat prompt, with a JSON answer and a capable operator."""

import json
import runpy
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

import evoray
from tests.methods.prompt.hotel import DATA, MESSAGES, ROWS, RULES, SYSTEM, USER, chat_spec, hotel, is_task
from tests.methods.prompt.support import billed, spec_of
from tests.support import KEY, arguments, error, is_operator, last_turn, outcome, served

PRICED = {"model.price": {"input": 1, "output": 4}, "budget.usd": 1}


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    """One finished run, with its endpoint and all that was sent to it."""
    with served() as endpoint:
        folder = tmp_path_factory.mktemp("chat") / "run"
        spec = chat_spec(endpoint, **PRICED, advice="Quiet counts as noise.", generations=4, population=5)
        yield evoray.run(spec, out=folder, quiet=True), folder, endpoint, list(endpoint.calls)


def test_the_start_is_sent_byte_for_byte_and_every_prompt_keeps_its_rules(search):
    result, _, _, calls = search
    starts = [
        [{"role": "system", "content": SYSTEM}, {"role": "user", "content": USER.replace("{comment}", c)}] for c in ROWS
    ]
    assert all(body["messages"] in starts for body in calls[:24])
    for system, *_, last in (body["messages"] for body in calls if is_task(body)):
        assert all(text in system["content"] for text in (*RULES, "# Role", "## Topics", "## Rules", "## Output"))
        assert last["content"].startswith("<comment>") and last["content"].endswith("</comment>\n")
    rules = result.best.template.messages[0]["content"].split("## ")[2]
    assert "\n- Watch for" in rules and not result.gain.within_noise and result.usage.usd < 1


def test_a_json_answer_is_scored_whole_and_by_field(search):
    start = search[0].baseline
    assert (
        start.test["accuracy"]
        == start.test["topic_accuracy"]
        < start.test["action_accuracy"]
        == start.test["validity"]
        == 1
    )
    assert start.test["fields"] == pytest.approx((1 + start.test["accuracy"]) / 2)
    hits = sum(row.get(label, 0) for label, row in start.confusions["topic"].items())
    assert hits / 24 == pytest.approx(start.test["accuracy"]) and start.confusions["topic"]["food"]["staff"]


def test_a_change_that_did_not_help_is_in_later_briefs(endpoint, tmp_path):
    spec = chat_spec(endpoint)
    endpoint.answer = lambda body: hotel(json.loads(json.dumps(body).replace("Watch for", "Ignore")))
    evoray.run(spec, out=tmp_path, quiet=True)
    assert any("did not help ==\n- In 'system': Added: - Watch for" in last_turn(body) for body in endpoint.calls)


def test_most_children_are_reflections_on_a_full_brief_and_keep_their_reasons(search):
    result, folder, _, calls = search
    with closing(sqlite3.connect(folder / "journal.sqlite")) as db:
        born = Counter(operator for (operator,) in db.execute("SELECT operator FROM candidates WHERE generation"))
    assert born["reflection"] > born.total() / 2
    assert all(each.reason.startswith("It misses") for each in result.front if each.operator == "reflection")
    briefs = [last_turn(body) for body in calls if is_operator(body)]
    expected = [
        f"{RULES[0]}\n- {RULES[1]}",
        "\u27e6<comment>{comment}</comment>\u27e7",
        "\u27e7 the bill.",
        "Quiet counts as noise.",
    ]
    expected += [
        "'action' is one of apologise, move, refund, thank",
        "On 24 rows: accuracy",
        " staff + thank",
        "rows of 'food' got 'staff'",
    ]
    assert [text for text in expected if text not in briefs[0]] == []
    assert any("Feedback: The field 'topic' is \"staff\", and should be" in brief for brief in briefs)
    held_out = {body["messages"][-1]["content"][9:-11] for body in calls[:24]}
    assert not any(comment in brief for comment in held_out for brief in briefs)


def test_the_result_lists_the_rows_that_were_fixed(search):
    result = search[0]
    gap = result.best.validation["accuracy"] - result.baseline.validation["accuracy"]
    assert (result.changes.fixed, result.changes.broken) == (round(24 * gap), 0)
    assert all(each.after == each.truth != each.before for each in result.changes.fixed_rows)


def test_the_exported_snippet_repeats_the_scored_requests_and_sends_no_key(search, tmp_path):
    result, folder, endpoint, calls = search
    for member in result.front:
        send = runpy.run_path(evoray.export(folder, to=tmp_path / member.id, member=member.id) / "send.py")["send"]
        for body in calls[:5]:
            send({"comment": last_turn(body)[9:-11]})
            assert endpoint.calls[-1] in calls
    assert KEY not in endpoint.keys
    assert (evoray.export(folder, to=tmp_path / "start", member="start") / "1-system.txt").read_text() == SYSTEM


@pytest.mark.parametrize("source", ["run", "export"])
def test_an_earlier_run_or_its_export_founds_the_next_with_the_same_request(search, tmp_path, source):
    result, folder, endpoint, _ = search
    earlier = folder if source == "run" else evoray.export(folder, to=tmp_path / "export")
    spec = chat_spec(endpoint, **PRICED, messages=None, start_from=earlier, generations=1, **{"data.target": None})
    second = evoray.run(spec, out=tmp_path / "second")
    assert second.baseline.template == result.best.template and second.baseline.test == result.best.test
    assert second.task == result.task
    assert any(each.operator == "earlier run" for each in second.front) == (source == "run")


def test_inherited_members_get_the_rules_of_a_new_start_and_lose_the_old(search, tmp_path):
    _, folder, endpoint, _ = search
    messages = [
        {"role": "system", "content": SYSTEM.replace(RULES[0], "Stay calm.")},
        MESSAGES[1],
    ]
    result = evoray.run(chat_spec(endpoint, messages=messages, start_from=folder, generations=0), out=tmp_path)
    assert result.best.operator == "earlier run" and all("- Stay calm.\n" in each.text for each in result.front)
    assert "Watch" not in result.baseline.text and not any(RULES[0] in each.text for each in result.front)


def test_a_failed_run_resumes_to_the_same_briefs_and_reasons(search, tmp_path):
    result, _, endpoint, calls = search
    spec, limit = (
        chat_spec(endpoint, **PRICED, advice="Quiet counts as noise.", generations=4, population=5),
        len(endpoint.calls),
    )
    endpoint.answer = lambda body: hotel(body) if len(endpoint.calls) < limit + 0.6 * len(calls) else error(401)
    with pytest.raises(evoray.RunError):
        evoray.run(spec, out=tmp_path)
    endpoint.answer = hotel
    assert outcome(evoray.resume(tmp_path)) == outcome(result)


def test_a_row_that_the_endpoint_refuses_is_in_no_brief(endpoint, tmp_path):
    spec = chat_spec(endpoint, generations=1, examples=0)
    endpoint.answer = lambda body: error(403, "Flagged") if "The" in last_turn(body)[9:12] else hotel(body)
    assert evoray.run(spec, out=tmp_path).usage.candidates > 1
    briefs = "".join(last_turn(body) for body in endpoint.calls if is_operator(body))
    assert "<mistake>" in briefs and "Comment: The" not in briefs


def test_an_inherited_example_is_no_test_row(endpoint, tmp_path):
    example = DATA.splits["test"][0]
    saved = {"genome": {"definition": "Sort it.", "examples": [example]}, "task": {"target": ["topic", "action"]}}
    (tmp_path / "prompt.json").write_text(json.dumps(saved))
    spec = chat_spec(endpoint, messages=None, start_from=tmp_path, generations=0, **{"data.limit": None})
    endpoint.answer = lambda body: billed(body, "{}")
    assert evoray.run(spec, out=tmp_path / "run").rows["test"] == len(DATA.splits["test"]) - 1


def test_an_exported_instruction_renders_the_same_request_however_it_comes_back(endpoint, tmp_path):
    spec = spec_of(endpoint, generations=0, **{"data.limit": {"validation": 4, "test": 4}})
    first = evoray.run(spec, out=tmp_path / "first")
    export = evoray.export(tmp_path / "first", to=tmp_path / "export")
    saved = json.loads((export / "prompt.json").read_text())
    (bare := tmp_path / "bare.json").write_text(json.dumps({key: saved[key] for key in ("messages", "placeholders")}))
    for place, way in enumerate(
        [{"instructions": export / "prompt.txt"}, {"start_from": export}, {"start_from": bare}]
    ):
        assert evoray.run(spec, way, out=tmp_path / str(place)).baseline.template == first.baseline.template


def test_a_system_prompt_alone_gets_the_row_and_a_fixed_message_stays(endpoint, tmp_path):
    messages = [{"role": "system", "content": "Sort it.", "evolve": False}, {"role": "system", "content": "Be right."}]
    evoray.run(chat_spec(endpoint, messages=messages, examples=0, keep=[]), out=tmp_path)
    sent = [[each["content"] for each in body["messages"]] for body in endpoint.calls if is_task(body)]
    assert all(first == "Sort it." and row in ROWS for first, _, row in sent) and len({each[1] for each in sent}) > 1


def test_a_small_operator_keeps_the_rules_of_an_instruction_too_unless_the_user_frees_them(endpoint, tmp_path, capsys):
    start = "Route the ticket. Never repeat a name. Use a warm voice."
    spec = spec_of(
        endpoint, instructions=start, brief="short", examples=0, **{"data.limit": {"validation": 8, "test": 8}}
    )
    for keep in (None, []):
        endpoint.calls.clear()
        evoray.run(spec, {"keep": keep, "generations": 3}, out=tmp_path / str(keep))
        sent = [last_turn(body) for body in endpoint.calls if not is_operator(body)]
        assert all("Never repeat a name. Use a warm voice." in each for each in sent) == (keep is None)
    assert capsys.readouterr().err.count("Kept: 2 sentences") == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("messages=[{role: user, content: Sort it.}]", "none has {comment}"),
        ("messages=[{role: user, file: absent.md}]", "cannot read the file"),
        ("messages=[{role: boss, content: Hi}]", "messages.0.role"),
        ("messages=[{role: user, content: '{comment}'}, {role: assistant, content: Hi}]", "has to be the user's"),
        ("messages.5.evolve=false", "Name one of its 2 entries"),
        ("instructions=Sort it.", "Keep one"),
        ("data.target=[topic, nothing]", "no column 'nothing'"),
        ("keep=Never repeat a guests name.", "has to stand in the starting prompt"),
        ("match=exact", "answered as JSON"),
        ("match=label", "need a single column"),
        ("objectives=[food_accuracy]", "topic_accuracy, action_accuracy"),
        ("start_from=nowhere", "neither a run folder nor an export"),
        (f"start_from={MESSAGES[0]['file']}", "is not the prompt.json"),
        ("models=[a, a]", "the same name twice"),
        ("models=[a, {name: b, price: {input: 1, output: 1}}]", "models.0.price is missing"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, endpoint, tmp_path, setting, message):
    spec = chat_spec(endpoint)
    ran = cli(
        "run", "prompt", *arguments(spec | {"data.path": str(spec["data.path"])}), setting, "--out", tmp_path / "run"
    )
    assert (ran.exit_code, endpoint.calls, (tmp_path / "run").exists()) == (2, [], False)
    assert message in ran.stderr
