"""What the comparisons of prompt searches share: a case, how a search is measured on it, and the record."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import moocore

import evoray
from evoray.data.dataset import Dataset
from evoray.prompts.task import written_start
from evoray.search.evidence import difference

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

    def search(self, recipe: str, calls: int, settings: dict, folder: Path) -> evoray.Result:
        """The calls include the confirmation and the calibration. The run gets two test rows, and `measured` all."""
        for split, rows in (self.data.splits | {"test": self.data.splits["test"][:2]}).items():
            (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        settings = settings | {"data.path": folder, "seed": self.seed, "budget.calls": calls}
        return evoray.run(recipe, settings, out=folder / "run", quiet=True)

    def measured(self, chosen: dict, front: Sequence[dict] = ()) -> dict[str, float]:
        """The chosen prompt's accuracy and tokens on test, and the hypervolume of it, the start and the front."""
        points = [self._point(each) for each in (chosen, self.start, *front)]
        volume = moocore.hypervolume(points, ref=REFERENCE, maximise=[True, False]) / REFERENCE[1]
        return {"accuracy": points[0][0], "tokens": points[0][1], "hypervolume": volume}

    def measured_run(self, result: evoray.Result) -> dict[str, float]:
        chosen, *front = (each.genome | {"label_bias": each.label_bias} for each in (result.best, *result.front))
        return self.measured(chosen, front) | {"spent": result.usage.calls}

    def _point(self, genome: dict) -> tuple[float, float]:
        pairs = list(zip(self.answer(genome, self.data.splits["test"]), self.data.splits["test"], strict=True))
        # A prompt that is too long gets no reply.
        tokens = fmean(reply.input_tokens + reply.output_tokens or REFERENCE[1] for reply, _ in pairs)
        return fmean(reply.text == row[self.data.target] for reply, row in pairs), tokens


class Figures:
    """A line for each finished search, so that a benchmark that is started again continues."""

    def __init__(self, out: Path, sets: Sequence[str]) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self.path, self.sets = out / "figures.jsonl", sets
        self.path.touch()

    def of(self, method: str, calls: int) -> dict[tuple[str, int], dict]:
        lines = (each for each in map(json.loads, self.path.read_text().splitlines()) if each["set"] in self.sets)
        return {(e["set"], e["seed"]): e for e in lines if (e["method"], e["calls"]) == (method, calls)}

    def lacks(self, method: str, calls: int, case: Case) -> bool:
        return (case.name, case.seed) not in self.of(method, calls)

    def add(self, method: str, calls: int, case: Case, figures: dict[str, float]) -> None:
        line = {"method": method, "calls": calls, "set": case.name, "seed": case.seed}
        with self.path.open("a") as file:
            print(json.dumps(line | {name: round(value, 4) for name, value in figures.items()}), file=file)

    def mean(self, method: str, calls: int, figure: str, sets: Sequence[str]) -> float | None:
        values = [each[figure] for (name, _), each in self.of(method, calls).items() if name in sets and figure in each]
        return fmean(values) if values else None

    def print_means(self, searches: Sequence[tuple[str, int]]) -> None:
        sets = self.sets
        columns = [("spent", sets, ",.0f"), *(("accuracy", [name], ".3f") for name in sets)]
        columns += [("accuracy", sets, ".3f"), ("tokens", sets, ".0f"), ("hypervolume", sets, ".3f")]
        print(f"| Method | Budget | Runs | Calls | {' | '.join(sets)} | Mean | Tokens | Hypervolume |")
        for method, calls in searches:
            means = ((self.mean(method, calls, figure, names), form) for figure, names, form in columns)
            cells = ("" if mean is None else format(mean, form) for mean, form in means)
            print(f"| {method} | {calls:,} | {len(self.of(method, calls))} | {' | '.join(cells)} |")

    def print_lead(self, ours: tuple[str, int], other: tuple[str, int], figure: str) -> None:
        """With a 95% interval, paired by set and seed."""
        own, theirs = self.of(*ours), self.of(*other)
        if len(shared := own.keys() & theirs.keys()) > 1:
            lead = difference(*([each[key][figure] for key in shared] for each in (own, theirs)))
            names = " over ".join(f"{method} at {calls:,}" for method, calls in (ours, other))
            print(f"{figure}, {names}: {lead.mean:+.3f} ({lead.low:+.3f} to {lead.high:+.3f})")
