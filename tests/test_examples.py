"""The projects in examples/ and the programs of the how-to pages, and what goes wrong with code like theirs."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
import threading
import zlib
from itertools import cycle, product
from pathlib import Path

import pytest

import evoray
from tests.methods.prompt.hotel import hotel as chat_hotel
from tests.methods.prompt.test_rubrics import world as judged
from tests.support import CHAT, EVORAY, T5, completion, is_operator, last_turn, outcome

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
EXAMPLE_URL = "http://127.0.0.1:8000/v1"
TOPICS = dict(list(csv.reader((EXAMPLES / "data/comments.csv").read_text().splitlines()))[1:])


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


[PIPELINE] = blocks(ROOT / "docs/how-to/optimise-a-pipeline.md", "python")
[GENOME] = blocks(ROOT / "docs/how-to/evolve-your-own-genome.md", "python")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hotel(body):
    """A model that knows the topic of every comment if it is told to work carefully, and else of half of them."""
    prompt, whole = last_turn(body), json.dumps(body["messages"])
    if is_operator(body):
        mark = zlib.crc32(json.dumps([body["messages"], body.get("seed")]).encode())
        return completion(f"Name the topic {'carefully ' * (mark % 2)}in way {mark % 1000}.")
    if comment := max((each for each in TOPICS if each in prompt), key=prompt.rindex, default=None):
        said = TOPICS[comment] if "carefully" in whole or len(comment) % 2 else "noise"
    else:
        said = next((word for word in re.findall(r"\w+", prompt) if word in TOPICS.values()), "OK")
    is_dspy = "output fields" in whole
    return completion(json.dumps({"subject" if comment else "topic": said}) if is_dspy else said)


def follow(project, endpoint=None, page=None, answer=hotel, changes=None):
    """Run the commands of a project's README, or of `page`, in a copy of the project. Returns the last one's output."""
    for name in ("data", project):
        shutil.copytree(EXAMPLES / name, name, ignore=shutil.ignore_patterns("runs", "exported"))
    lines = "".join(blocks(page or EXAMPLES / project / "README.md", "sh"))
    if endpoint:
        endpoint.answer, endpoint.listing = answer, (200, {"data": [{"id": "my-model"}]})
        lines, changes = lines.replace(EXAMPLE_URL, endpoint.url), {EXAMPLE_URL: endpoint.url} | (changes or {})
    for spec, (old, new) in product(Path(project).glob("*.yaml"), (changes or {}).items()):
        spec.write_text(spec.read_text().replace(old, new))
    programs = {"evoray": EVORAY, "python": [sys.executable]}
    for program, *words in map(shlex.split, lines.splitlines()):
        if program in programs:
            process = subprocess.run([*programs[program], *words], cwd=project, capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
    return process.stdout


def ran(example):
    """As a notebook would: its functions have no file."""
    names = {"__name__": "__main__"}
    exec(example, names)
    return names


def test_every_project_is_listed_and_has_a_test():
    for project in {path.parent.name for path in EXAMPLES.glob("*/README.md")} - {"data", "new-method"}:
        assert f"({project}/README.md)" in (EXAMPLES / "README.md").read_text()
        assert f'follow("{project}"' in Path(__file__).read_text()


@pytest.mark.long
def test_the_tutorial_leads_to_a_report_and_an_export():
    """Its scores depend on how the hardware rounds, so only their order on validation is certain."""
    assert "Picked (*)" in follow("first-prompt", page=ROOT / "docs/tutorial.md")
    result = evoray.load("first-prompt/runs/comments")
    assert result.front[0].validation["accuracy"] > result.baseline.validation["accuracy"]
    assert Path("first-prompt/runs/comments/report.html").exists()
    assert "{comment}" in Path("first-prompt/exported/prompt.txt").read_text()


@pytest.mark.long
def test_the_endpoint_project_improves_its_prompt_file_and_uses_the_export(endpoint):
    assert follow("endpoint-prompt", endpoint) == "food\n"
    result = evoray.load("endpoint-prompt/runs/comments")
    assert result.best.test["accuracy"] > result.baseline.test["accuracy"]
    sent = last_turn(endpoint.calls[-1])
    assert (
        "The curry had real depth of flavour." in sent
        and "carefully" in sent
        and "Reply with one word: cleanliness" in sent
    )


@pytest.mark.long
def test_the_metric_project_gives_part_credit_and_feedback(endpoint):
    follow("own-metric", endpoint)
    result = evoray.load("own-metric/runs/routing")
    metric, start = result.objectives[0].name, result.baseline
    assert result.best.test[metric] == 1 > start.test[metric] > start.test["accuracy"]
    assert "manager" in json.dumps(endpoint.calls)


@pytest.mark.long
def test_the_json_project_improves_its_system_prompt_and_sends_the_export(endpoint):
    sent = follow("json-answer", endpoint, answer=chat_hotel)
    result = evoray.load("json-answer/runs/actions")
    assert json.loads(sent)["action"] == "thank" and result.gain.low > 0 and result.usage.usd <= 0.25


@pytest.mark.long
def test_the_dspy_project_saves_a_better_program(endpoint):
    def answer(body):
        return completion(f"Work carefully, in way {body['seed']}.") if is_operator(body) else hotel(body)

    assert "is a real gain" in follow("dspy-program", endpoint, answer=answer)
    assert "carefully" in json.loads(Path("dspy-program/sorter.json").read_text())["gist"]["signature"]["instructions"]


@pytest.mark.long
def test_the_project_of_two_models_scores_both(endpoint):
    names = {"HuggingFaceTB/SmolLM2-360M-Instruct": T5, "HuggingFaceTB/SmolLM2-1.7B-Instruct": CHAT}
    small = {"generations: 3": f"generations: 0\noperator: {{name: my-model, base_url: '{endpoint.url}'}}"}
    small |= {"validation: 64": "validation: 20, test: 20, train: 40", "scoring: generate": "scoring: labels"}
    shown = follow("two-models", endpoint, changes=names | small)
    assert "flan-t5-small" in shown and "cost of 1,000 rows" in shown and "Used: 3 candidates" in shown


@pytest.mark.long
def test_the_pipeline_project_improves_its_first_step(endpoint):
    follow("pipeline", endpoint)
    result = evoray.load("pipeline/runs/pipeline")
    assert result.best.test["score"] == 1 > result.baseline.test["score"]
    assert Path("pipeline/exported/1-summarise.txt").read_text() == result.best.parts["summarise"]


@pytest.mark.long
def test_the_function_project_takes_the_fast_version_that_is_right(endpoint):
    wrong, right = "return 0", "seen, count = {}, 0\nfor n in numbers:\n    count += seen.get(target - n, 0)\n"
    right += "    seen[n] = seen.get(n, 0) + 1\nreturn count"
    versions = cycle([wrong, "while True: pass", right])
    shorter = {"timeout: 10": "timeout: 3"}
    follow("faster-function", endpoint, answer=lambda _: completion(f"```\n{next(versions)}\n```"), changes=shorter)
    assert "seen.get" in Path("faster-function/exported/text.py").read_text()
    assert evoray.load("faster-function/runs/pairs").gain.high < 0


@pytest.mark.long
def test_the_tools_project_improves_a_description(endpoint):
    """The scripted model uses a tool only if the tool's description says when to."""
    rows = {row["comment"]: row for row in csv.DictReader((EXAMPLES / "data/actions.csv").read_text().splitlines())}

    def answer(body):
        if is_operator(body):
            return completion("<reason>It is unclear when to call it.</reason><add>Call it for a complaint.</add>")
        row = rows.get(last_turn(body), {})
        tool = {"move": "change_room", "refund": "refund", "apologise": "apologise"}.get(row.get("action"))
        if not any(e["function"]["name"] == tool and "complaint" in str(e) for e in body.get("tools", ())):
            return completion("Thank you.")
        call = {"function": {"name": tool, "arguments": json.dumps({"topic": row["topic"]})}}
        return 200, {"choices": [{"message": {"tool_calls": [call]}}]}

    assert follow("tool-descriptions", endpoint, answer=answer) == "[]\n"
    assert evoray.load("tool-descriptions/runs/tools").gain.low > 0
    assert "Call it for a complaint." in Path("tool-descriptions/exported/tools.json").read_text()


@pytest.mark.long
def test_the_rubric_project_wins_against_its_start(endpoint):
    follow("no-answers", endpoint, answer=judged("fair"))
    result = evoray.load("no-answers/runs/replies")
    assert result.best.test["helpful"] == 1 and "Never promise a refund." in result.best.text


@pytest.mark.long
@pytest.mark.parametrize("page", ["evolve-any-text.md", "come-from-gepa.md"])
def test_the_programs_for_any_text_run_as_printed(endpoint, page):
    program = blocks(ROOT / "docs/how-to" / page, "python")[page.startswith("come")]
    endpoint.answer = lambda body: completion("```\n[0-9]{4}-[0-9]{2}\n```")
    assert ran(program.replace(EXAMPLE_URL, endpoint.url))["result"].best.text == "[0-9]{4}-[0-9]{2}"


def test_a_gepa_program_becomes_ours_by_five_lines_or_fewer():
    theirs, ours = (each.splitlines() for each in blocks(ROOT / "docs/how-to/come-from-gepa.md", "python"))
    assert len(ours) <= len(theirs) and len(set(theirs) - set(ours)) <= 5 and len(set(ours) - set(theirs)) <= 5


@pytest.mark.long
def test_the_classifier_project_exports_a_model_that_transformers_loads():
    assert follow("classifier-head") == "food\n"
    assert evoray.load("classifier-head/runs/head").best.test["accuracy"] > 0.6


@pytest.mark.long
def test_the_route_project_finds_a_trade_between_distance_and_wait():
    follow("custom-genome")
    result = evoray.load("custom-genome/runs/route")
    assert len(result.front) == 3 and all(len(set(member.genome)) == 8 for member in result.front)
    assert json.loads(Path("custom-genome/exported/genome.json").read_text()) == result.best.genome


@pytest.mark.long
def test_the_pipeline_example_runs_on_real_models():
    result = ran(PIPELINE)["result"]
    assert result.status == "finished" and result.usage.candidates > 1 and result.best.test["score"] > 0.25


@pytest.mark.long
def test_the_genome_example_finds_the_true_front_and_resumes(cli):
    names = ran(GENOME)
    points = {tuple(names["Knapsack"]().score(bits).values()) for bits in product((0, 1), repeat=6)}
    front = {p for p in points if not any(q != p and q[0] >= p[0] and q[1] <= p[1] for q in points)}
    assert {tuple(member.objectives.values()) for member in names["result"].front} == front
    assert outcome(evoray.resume("runs/knapsack", {"generations": 11}))["generations"] == 11
    assert "[true, true, true, true, true, true]" in cli("show", "runs/knapsack").stdout
    assert json.loads((evoray.export("runs/knapsack", to="best") / "genome.json").read_text()) == [True] * 6


@pytest.mark.long
def test_a_pipeline_gives_feedback_and_costs_and_may_fail_on_some_prompts(endpoint):
    def score(prompt, rows):
        if "Team:" in prompt:
            raise TimeoutError("slow")
        return [{"score": "carefully" in prompt, "tokens": len(prompt), "feedback": "Take care."} for _ in rows]

    spec = endpoint.spec(method="prompt", pipeline=score, objectives=["score", "tokens"], population=8, generations=4)
    endpoint.answer = hotel
    result = evoray.run(spec, out="run")
    assert result.best.test["score"] == 1 and result.rejected["the pipeline failed with TimeoutError: slow"]
    assert result.usage.calls > len(endpoint.calls) + result.usage.rows_scored
    assert "Feedback: Take care." in json.dumps(endpoint.calls)
    assert (evoray.export("run", to="best") / "prompt.txt").read_text() == result.best.text


def test_code_that_cannot_travel_or_does_not_fit_is_refused(endpoint):
    lock = threading.Lock()
    with pytest.raises(evoray.InputError, match="Create it inside the function"):
        evoray.run(endpoint.spec(method="prompt", objectives=None, pipeline=lambda *_: lock), out="run")
    names = ran(GENOME.partition("result =")[0])
    with pytest.raises(evoray.InputError, match="makes a founder"):
        evoray.run(
            {"method": "custom", "problem": names["Knapsack"], "variation": [names["flip"], names["mix"]]}, out="run"
        )
    with pytest.raises(evoray.InputError, match="expected a class with score"):
        evoray.run({"method": "custom", "problem": dict, "variation": [names["pack"], names["mix"]]}, out="run")
