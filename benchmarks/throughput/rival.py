"""A generation of EvoTorch's genetic algorithm on its own Ray actors: `pip install evotorch==0.6.1`.

It gets the same encoder, rows and number of children, one actor a core, and batches sorted by length.
"""

from functools import partial

import evotorch
import joblib
import ray
import torch
from evotorch.algorithms import GeneticAlgorithm
from evotorch.neuroevolution import NEProblem
from evotorch.operators import SimulatedBinaryCrossOver
from workload import Outcome, Work, in_batches

from evoray.data.dataset import Dataset
from evoray.models import hub
from evoray.weights import models


def accuracy(batches: list[tuple[dict, torch.Tensor]], bf16: bool, model: torch.nn.Module) -> float:
    device = next(model.parameters()).device
    with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        logits = [model(**{key: ids.to(device) for key, ids in inputs.items()}).logits for inputs, _ in batches]
    return (torch.cat(logits).argmax(dim=1).cpu() == torch.cat([each for _, each in batches])).double().mean().item()


def generation(base: str, data: Dataset, children: int, precision: str) -> Work:
    """Ray has to be running. There is no mutation, which in EvoTorch would draw a number for each weight."""
    evotorch.tools.set_default_logger_config(logger_level="ERROR", override=True)
    tokenizer = models.read_tokenizer(base, "The vocabulary")
    rows = sorted(data.splits["train"], key=lambda row: len(tokenizer.tokenize(row["text"])))
    batches = [
        (
            dict(tokenizer([row["text"] for row in batch], padding=True, truncation=True, return_tensors="pt")),
            torch.tensor([data.labels.index(row["label"]) for row in batch]),
        )
        for batch in in_batches(rows)
    ]
    problem = NEProblem(
        "max",
        models.load(base),
        partial(accuracy, batches, hub.dtype(precision) == torch.bfloat16),
        initial_bounds=(-0.05, 0.05),
        num_actors=min(children, joblib.cpu_count()),
        num_gpus_per_actor="max" if ray.cluster_resources().get("GPU") else None,
    )
    crossover = SimulatedBinaryCrossOver(problem, tournament_size=2, eta=8, num_children=children)
    searcher = GeneticAlgorithm(problem, popsize=children, operators=[crossover], re_evaluate=False)
    searcher.step()

    def step() -> Outcome:
        searcher.step()
        return {"scores": searcher.population.evals.tolist()}

    return step
