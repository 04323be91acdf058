"""What the comparisons of prompt searches share: a case, how a search is measured on it, and the table."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import moocore
import numpy as np

from evoray.data.dataset import Dataset
from evoray.prompts.task import written_start
from evoray.search.evidence import difference

LIMIT = {"train": 1000, "validation": 100, "test": 200}
REFERENCE = (0.0, 512.0)
"""No row right, and a prompt that fills the context of Flan-T5."""


@dataclass(frozen=True)
class Case:
    """One seed's splits of a data set, with the model that answers them."""

    name: str
    seed: int
    data: Dataset
    answer: Callable
    """From a genome and rows to a reply for each row."""

    @property
    def start(self) -> dict:
        return {"definition": written_start(self.data, "label", "labels"), "examples": []}

    def written(self, out: Path) -> Path:
        """The splits as files for a search. They have two test rows, since the benchmark does the test itself."""
        (folder := out / "data" / f"{self.name}-{self.seed}").mkdir(parents=True, exist_ok=True)
        for split, rows in (self.data.splits | {"test": self.data.splits["test"][:2]}).items():
            (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return folder

    def hits(self, genome: dict, rows: Sequence) -> np.ndarray:
        replies = self.answer(genome, rows)
        return np.array([reply.text == row[self.data.target] for reply, row in zip(replies, rows, strict=True)], int)

    def point(self, genome: dict, split: str) -> tuple[float, float]:
        """A prompt's accuracy, and its tokens a row."""
        pairs = list(zip(self.answer(genome, self.data.splits[split]), self.data.splits[split], strict=True))
        tokens = fmean(reply.input_tokens + reply.output_tokens for reply, _ in pairs)
        return fmean(reply.text == row[self.data.target] for reply, row in pairs), tokens

    def measured(self, chosen: dict, front: Sequence[dict]) -> dict[str, float]:
        """The chosen prompt's accuracy and tokens on test, and the front's hypervolume as a share of the whole box."""
        points = [self.point(each, "test") for each in (chosen, *front)]
        volume = moocore.hypervolume(points, ref=REFERENCE, maximise=[True, False]) / REFERENCE[1]
        return {"accuracy": points[0][0], "tokens": points[0][1], "hypervolume": volume}


class Figures:
    """A line for each finished search, so that a benchmark that is started again continues."""

    def __init__(self, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self.path = out / "figures.jsonl"
        self.path.touch()

    def of(self, method: str, calls: int) -> dict[tuple[str, int], dict]:
        lines = map(json.loads, self.path.read_text().splitlines())
        return {(e["set"], e["seed"]): e for e in lines if (e["method"], e["calls"]) == (method, calls)}

    def missing(self, method: str, calls: int, cases: Sequence[Case]) -> list[Case]:
        done = self.of(method, calls)
        return [case for case in cases if (case.name, case.seed) not in done]

    def add(self, method: str, calls: int, case: Case, figures: dict[str, float]) -> None:
        line = {"method": method, "calls": calls, "set": case.name, "seed": case.seed}
        with self.path.open("a") as file:
            print(json.dumps(line | {name: round(value, 4) for name, value in figures.items()}), file=file)

    def print(self, ours: tuple[str, int], others: Sequence[tuple[str, int]]) -> None:
        """Each method's means, and the lead of `ours` over it with a 95% interval, paired by set and seed."""
        sets = list(dict.fromkeys(name for name, _ in self.of(*ours)))
        print(f"| Method | Calls | Runs | {' | '.join(sets)} | Accuracy | Tokens | Hypervolume | Lead in each |")
        for method, calls in (ours, *others):
            own, theirs = self.of(*ours), self.of(method, calls)
            if len(shared := [key for key in own if key in theirs]) < 2:
                continue
            by_set = (np.mean([theirs[key]["accuracy"] for key in shared if key[0] == name]) for name in sets)
            cells = [method, f"{calls:,}", str(len(shared)), *(f"{mean:.3f}" for mean in by_set)]
            for name, form in {"accuracy": ".3f", "tokens": ".0f", "hypervolume": ".3f"}.items():
                cells.append(format(np.mean([theirs[key][name] for key in shared]), form))
            for name in ("accuracy", "hypervolume"):
                lead = difference(*([each[key][name] for key in shared] for each in (own, theirs)))
                cells.append(f"{lead.mean:+.3f} ({lead.low:+.3f} to {lead.high:+.3f})")
            print(f"| {' | '.join(cells)} |")
