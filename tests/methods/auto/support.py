"""Rows that a student can partly learn, and a mock model that makes other mistakes."""

import csv
import json
import re
import subprocess
import sys
from contextlib import closing

import numpy as np

import evoray
from evoray.storage.folder import read_journal
from tests.methods.prompt.support import billed, chance
from tests.support import is_operator, last_turn

LABELS = ["red", "green", "blue"]
WITHOUT_EVORAY = """
import json, runpy, sys
sys.modules["evoray"] = None
script, rows = runpy.run_path(sys.argv[1]), json.load(sys.stdin)
answers = script["send_all"](rows)
assert answers[:3] == [script["send"](row) for row in rows[:3]]
print(json.dumps(answers))
"""


def truth_of(number, labels=LABELS):
    return labels[number % len(labels)]


def table(path, count=480, labels=LABELS, clear=0.7, word="w{}x{}"):
    """A `clear` share of the rows have words of their own label, and the others only noise."""
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        topics = [number % len(labels)] * 3 if rng.random() < clear else [-1] * 3
        words = " ".join(word.format(topic, rng.integers(4)) for topic in topics)
        rows.append([f"{words} item {chance(number):.6f} #{number}", truth_of(number, labels)])
    return saved(path, ["text", "label"], rows)


def saved(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


def number_in(body):
    return int(found[-1]) if (found := re.findall(r"#(\d+)", last_turn(body))) else None


def model(skill=lambda prompt: 0.75, labels=LABELS):
    def answer(body):
        if is_operator(body):
            luck = chance(body["messages"], body.get("seed"))
            return billed(body, f"Sort it {'carefully ' * (luck < 0.5)}in way {int(luck * 1e4)}.")
        if (number := number_in(body)) is None:
            return billed(body, "OK")
        is_right = chance("model", number) < skill(last_turn(body))
        return billed(body, truth_of(number if is_right else number + 1, labels))

    return answer


def spec_of(endpoint, path, **overrides):
    """The student has only TF-IDF, so the run needs no actor."""
    own = {"method": "auto", "data.path": path, "student.name": "none", "generations": 0, "brief": "short"}
    return own | {"model": {"name": "mock", "base_url": endpoint.url, "patience": 2}} | overrides


def rows_of(run, split):
    with closing(read_journal(run)) as journal:
        return journal.sets()[""].splits[split]


def exported_answers(run, member, to, target="label"):
    """What a member's export answers to the test rows, in a process that cannot import evoray."""
    rows = [{name: cell for name, cell in row.items() if name != target} for row in rows_of(run, "test")]
    script = evoray.export(run, to=to, member=member.id) / "send.py"
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EVORAY, script], input=json.dumps(rows), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def exported_accuracy(run, member, to, target="label"):
    answers = exported_answers(run, member, to, target)
    return np.mean([answer == row[target] for answer, row in zip(answers, rows_of(run, "test"), strict=True)])
