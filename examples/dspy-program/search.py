"""Optimises the instructions of a DSPy program with two predictors.

Usage: python search.py KEY=VALUE...
"""

import csv
import sys
from pathlib import Path

import dspy

import evoray
from evoray.dspy import optimize


class Sorter(dspy.Module):
    def __init__(self) -> None:
        gist = dspy.Signature("comment -> subject", "Name the subject of this hotel comment.")
        sort = dspy.Signature("subject -> topic", "Pick cleanliness, food, noise, price or staff.")
        self.gist, self.sort = dspy.Predict(gist, max_tokens=32), dspy.Predict(sort, max_tokens=16)

    def forward(self, comment: str) -> dspy.Prediction:
        return self.sort(subject=self.gist(comment=comment).subject)


def metric(example: dspy.Example, prediction: dspy.Prediction) -> bool:
    return prediction.topic.lower() == example.topic


dspy.configure(adapter=dspy.JSONAdapter())  # Small models follow this format best.
rows = csv.DictReader(Path("../data/comments.csv").read_text(encoding="utf-8").splitlines())
examples = [dspy.Example(**row).with_inputs("comment") for row in rows]
settings = {"population": 3, "generations": 2, "data.limit": {"train": 60, "validation": 24, "test": 40}}
settings |= dict(argument.split("=", 1) for argument in sys.argv[1:])

optimized = optimize(Sorter(), examples, metric, settings, out="runs/sorter")
optimized.save("sorter.json")
evoray.show(evoray.load("runs/sorter"))
