"""An export returns the answer that was scored."""

import json
import subprocess
import sys

import pytest

import evoray
from evoray.data.dataset import Dataset
from evoray.matching import Matcher
from evoray.matching.extraction import answer_of, rules_of
from evoray.storage.export import sending_code
from evoray.storage.files import write_folder
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, chance, spec_of
from tests.support import TEAMS, is_probe, last_turn, tickets

CASES = [
    ("label", "billing", "The answer is **Billing**, as the customer's words show."),
    ("label", "billing", "<think>shipping?</think>Billing."),
    ("label", "billing", "billing\n\nQuestion: Where is my parcel?\nAnswer: shipping"),
    ("number", "1250", "50 times 25 makes $1,250."),
    ("number", "0.75", "So it is \\boxed{\\frac{3}{4}}."),
    ("number", "2,5", "Es sind 2,5 Liter."),
    ("json", '{"team": "billing"}', 'Sure:\n```json\n{"team": "billing"}\n```'),
    ("json", '[{"a": 1}]', 'Here it is: [{"a": 1}]'),
    ("set", '["Billing", "Shipping"]', "- shipping\n- billing"),
    ("sql", "SELECT 1", "Try this:\n```sql\nSELECT 1\n```"),
    ("exact", "St. Louis", "St. Louis"),
    ("exact", "Paris", "It lies on the Seine. The answer is **Paris**"),
    ("exact", "Paris", "Answer: Paris\nIt is the capital of **France**."),
    ("exact", "Paris", "Paris. It is the capital of France."),
    ("exact", "Paris", "Paris, because the Seine runs through it."),
    ("exact", "*.py", "*.py"),
    ("number", "1/3", "It is 1/3."),
    ("number", "1" * 30, "1" * 30),
    ("math", "x**2 + y**2", "x**2 + y**2"),
    ("math", "x + 1", "Thus \\boxed{x + 1}."),
]


def data_of(kind, truth):
    labels, splits = ["billing", "shipping"] if kind == "label" else [], {"train": [{"q": "Which?", "a": truth}]}
    return Dataset(["q"], "a", labels, splits, set_labels=["Billing", "Shipping"] if kind == "set" else [])


@pytest.mark.parametrize(("kind", "truth", "reply"), CASES)
def test_a_reply_that_scores_as_right_is_returned_as_the_true_answer(kind, truth, reply):
    data = data_of(kind, truth)
    assert Matcher(kind, data)(reply.rpartition("</think>")[2], data.splits["train"][0]).right
    assert answer_of(reply, {"q": "Which?"}, rules_of(kind, data)) == truth


@pytest.mark.parametrize("kind", ["label", "number", "json", "text"])
def test_a_reply_without_an_answer_is_returned_without_its_thoughts(kind):
    assert answer_of("<think>Hm.</think>I pass.", {}, rules_of(kind, data_of(kind, "x"))) == "I pass."


def test_the_copy_in_an_export_needs_no_evoray_and_only_the_libraries_that_it_lists(tmp_path):
    write_folder(tmp_path / "export", files := sending_code({"request": {}, "answer": {}}))
    cases = [(reply, rules_of(kind, data_of(kind, truth))) for kind, truth, reply in CASES]
    script = (
        "import json, sys; before = set(sys.modules); from evoray_answers.extraction import answer_of\n"
        "found = [answer_of(reply, {'q': 'Which?'}, rules) for reply, rules in json.load(sys.stdin)]\n"
        "used = {n.partition('.')[0] for n in set(sys.modules) - before if n[0] != '_'} - sys.stdlib_module_names\n"
        "print(json.dumps([found, sorted(used)]))"
    )
    done = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(cases), text=True, cwd=tmp_path / "export"
    )
    found, used = json.loads(done)
    assert found == [truth for _, truth, _ in CASES]
    assert set(used) <= {"evoray_answers", *files["evoray_answers/requirements.txt"].decode().split()}


def test_send_gives_the_reported_accuracy_for_a_wordy_model_with_python_alone(endpoint, tmp_path):
    def wordy(body):
        ticket = None if is_probe(body) else asked_ticket(last_turn(body))
        team = TEAMS[TEAMS.index(TRUTH.get(ticket, "billing")) - (chance(ticket) > 0.7)]
        return billed(body, f"The answer is **{team.title()}**, as the words show.")

    spec, rows = spec_of(endpoint, generations=0), tickets(test=40).splits["test"]
    endpoint.answer = wordy
    result = evoray.run(spec, out=tmp_path / "run")
    script = "import json, sys, send; print(json.dumps([send.send(row) for row in json.load(sys.stdin)]))"
    folder = evoray.export(tmp_path / "run", to=tmp_path / "export")
    said = json.loads(
        subprocess.check_output([sys.executable, "-S", "-c", script], input=json.dumps(rows).encode(), cwd=folder)
    )
    assert (
        0.5
        < sum(each == row["team"] for each, row in zip(said, rows, strict=True)) / 40
        == result.best.test["accuracy"]
    )
