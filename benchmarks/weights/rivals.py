"""How soon `es` and EvoTorch's searchers reach the EGA paper's accuracy with its encoder.

It needs `pip install evotorch==0.6.1`. Those searchers get the loss as their fitness, batches of rows of like length,
and a choice of the weights to evolve.
"""

import time
from collections.abc import Callable
from pathlib import Path

import evotorch
import torch
from evotorch.algorithms import CEM, PGPE, SNES
from numpy.random import default_rng
from torch.nn.functional import cross_entropy, softplus

from evoray.data.splits import read_dataset
from evoray.engine.specs import read_spec
from evoray.spec.common import Data
from evoray.weights import models
from evoray.weights.es.trainer import EsTrainer
from evoray.weights.genome import choose
from evoray.weights.judging import judge_for
from evoray.weights.network import Network
from evoray.weights.problem import Plan
from evoray.weights.rows import encode, shuffled

GOAL, POPULATION, ROWS = 0.592, 32, 128
TRAIN = ("", "train")
PROBE = "a head on features that are computed once"
TENSORS = {"the same tensors": ["*.word_embeddings", "head"], "the head alone": ["head"], PROBE: ["head"]}
SEARCHERS: dict[str, Callable] = {
    "PGPE": lambda problem, sigma, **more: PGPE(
        problem, stdev_init=sigma, center_learning_rate=sigma / 4, stdev_learning_rate=0.1, optimizer="adam", **more
    ),
    "SNES": lambda problem, sigma, **more: SNES(problem, stdev_init=sigma, **more),
    "CEM": lambda problem, sigma, **more: CEM(problem, stdev_init=sigma, parenthood_ratio=0.25, **more),
}


class Encoder(evotorch.Problem):
    """A generation's solutions all get the same rows. Of the embeddings, those of the train rows' tokens evolve."""

    def __init__(self, path: Path, tensors: str, seed: int) -> None:
        data, tokenizer = read_dataset(Data(path=str(path)), seed), models.read_tokenizer(None, "The vocabulary")
        model, rows = models.load(None, data.labels, seed=seed), encode({"": data}, tokenizer, data.labels)
        self.network = Network(model, choose(model, TENSORS[tensors]), rows, "auto", True)
        used = torch.from_numpy(rows[TRAIN].inputs["input_ids"]).unique().long()
        self.parts = [(t, used if "embeddings" in name else ...) for name, t in self.network.genes.tensors.items()]
        self.start = torch.cat([tensor[places].flatten() for tensor, places in self.parts]).cpu()
        self.batches = shuffled(len(rows[TRAIN]), ROWS, default_rng(seed))
        self.features: torch.Tensor | None = None
        super().__init__("min", solution_length=len(self.start), initial_bounds=(-1, 1), seed=seed)

    def become(self, values: torch.Tensor) -> None:
        own = [tensor[places] for tensor, places in self.parts]
        for (tensor, places), old, new in zip(self.parts, own, values.split([e.numel() for e in own]), strict=True):
            tensor[places] = new.view_as(old).to(old.device)

    def accuracy(self, values: torch.Tensor, split: str) -> float:
        self.become(values)
        said = self.network.predict(("", split)).argmax(dim=1).cpu().numpy()
        return float((said == self.network.rows["", split].targets).mean())

    def _evaluate_batch(self, solutions: evotorch.SolutionBatch) -> None:
        batches = self.network.batches(TRAIN, next(self.batches))
        targets = torch.cat([torch.from_numpy(self.network.rows[TRAIN].targets[each]) for each in batches])
        if self.features is not None:
            # The two labels share one output unit.
            values = solutions.values.clone()
            logits = values[:, :-1] @ self.features[batches[0]].T + values[:, -1:]
            solutions.set_evals(softplus(logits * (1 - 2 * targets)).mean(dim=1))
            return
        for solution in solutions:
            self.become(solution.values.clone())
            logits = torch.cat([self.network.logits(TRAIN, each) for each in batches])
            solution.set_evals(cross_entropy(logits.float().cpu(), targets))


@torch.no_grad()
def race(path: Path, tensors: str, name: str, sigma: float, seed: int, limit: float) -> tuple[float, float, float]:
    """The accuracies of the centre that is best on validation, there and on test, and the search's seconds.

    It ends at the goal, or after `limit` seconds. Neither the start-up nor the looks at validation count.
    """
    evotorch.tools.set_default_logger_config(logger_level="ERROR", override=True)
    problem = Encoder(path, tensors, seed)
    began = time.perf_counter()
    if tensors == PROBE:
        problem.network.keep([problem.network.below(["train"])])
        problem.features = problem.network.features(TRAIN).cpu()
    seconds = time.perf_counter() - began
    if tensors != "the same tensors":
        problem.network.keep([problem.network.below(["validation"])])
    searcher = SEARCHERS[name](problem, sigma, popsize=POPULATION, center_init=problem.start)
    best, centre = 0.0, problem.start
    while seconds < limit and best < GOAL:
        began = time.perf_counter()
        searcher.step()
        seconds += time.perf_counter() - began
        if (reached := problem.accuracy(now := searcher.status["center"].clone(), "validation")) > best:
            best, centre = reached, now
    return best, problem.accuracy(centre, "test"), seconds


def race_of_es(path: Path, run: Path, seed: int, limit: float) -> tuple[float, float, float]:
    """As `race`, for one line of `es` in this process, which is looked at after every 4 steps. `run` has its base."""
    spec, base = read_spec(run / "spec.yaml", {"es.steps": 4}), str(run.absolute() / "weights/base")
    data, rng = read_dataset(Data(path=str(path)), seed), default_rng(seed)
    rows = encode({"": data}, models.read_tokenizer(base, "The base"), data.labels)
    evolving, judge = choose(models.load(base), spec.evolve), judge_for(spec.metrics, data.labels)
    walker = EsTrainer(spec, base, evolving, rows, judge, None, False)
    _, *layers = walker.make(Plan([], seed, ["random"], new_head=True), [], scored=False)
    reached = seconds = 0.0
    while seconds < limit and reached < GOAL:
        plan, began = Plan(["", ""], int(rng.integers(2**53)), rate=1, aim={"accuracy": 1}), time.perf_counter()
        _, *layers = walker.make(plan, [layers, layers], scored=False)
        seconds += time.perf_counter() - began
        reached = walker.score(layers, "validation").values["accuracy"]
    return reached, walker.score(layers, "test").values["accuracy"], seconds
