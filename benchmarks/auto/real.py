"""`auto` with Flan-T5-small beside three classifiers. All get the same rows, the same encoder and the same time."""

import time
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import evoray
from evoray.data.cells import text_of
from evoray.data.splits import read_dataset
from evoray.spec.common import Data
from evoray.systems import encoding
from evoray.systems.exported import System

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINUTES, LIMIT = 5, {"train": 1000, "validation": 300, "test": 500}
PAIRS, SETFIT_RATE = 16, 2e-5
"""SetFit's default batch size and learning rate."""


def clock() -> float:
    """Processor seconds for each thread, so that other work on the machine takes no time from a baseline."""
    return time.process_time() / torch.get_num_threads()


def settings_of(data: Path, name: str, seed: int) -> dict:
    return {"data.path": data / name, "data.limit": LIMIT, "seed": seed}


def splits_of(data: Path, name: str, seed: int) -> list[tuple[list[str], np.ndarray]]:
    """The texts and labels of train, validation and test, as evoray samples them."""
    read = read_dataset(Data(path=str(data / name), limit=LIMIT), seed)
    splits = (read.splits[split] for split in LIMIT)
    return [([text_of(r, read.inputs) for r in rows], np.array([r[read.target] for r in rows])) for rows in splits]


def auto(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    """The export answers all test rows, since a run on a slow machine tests on fewer."""
    result = evoray.run("auto", settings_of(data, name, seed) | {"budget.minutes": MINUTES}, out=scratch / "run")
    evoray.show(result)
    read = read_dataset(Data(path=str(data / name), limit=LIMIT), seed)
    answers = System(evoray.export(scratch / "run", to=scratch / "system")).answers(rows := read.splits["test"])
    figures = {"accuracy": np.equal(answers, [row[read.target] for row in rows]).mean()}
    figures |= {"start": result.baseline.test["accuracy"], "calls": result.best.test["calls"]}
    return figures | {"generations": result.generations, "seconds": result.usage.seconds}


def fitted(encoder: torch.nn.Module, tokenizer: object, splits: list) -> float:
    """The test accuracy of logistic regression on the encoder's vectors. Validation picks its penalty."""
    train, validation, test = ((encoding.vectors(encoder, tokenizer, texts), labels) for texts, labels in splits)
    heads = [LogisticRegression(C=each, max_iter=1000).fit(*train) for each in (1, 10, 100)]
    return max(heads, key=lambda head: head.score(*validation)).score(*test)


def embeddings(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    began = clock()
    accuracy = fitted(*encoding.load_encoder(MINILM), splits_of(data, name, seed))
    return {"accuracy": accuracy, "seconds": clock() - began}


def setfit(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    """Tunstall et al. (2022): tune the encoder so that a pair's cosine says whether its labels match, then fit a head.

    Half of the pairs match. The rate warms up for a tenth of the time and then decays, as in SetFit's trainer.
    """
    began, rng = clock(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    (encoder, tokenizer), splits = encoding.load_encoder(MINILM), splits_of(data, name, seed)
    tokens, labels = encoding.encoder_tokens(tokenizer, splits[0][0]), splits[0][1]
    optimiser, steps = torch.optim.AdamW(encoder.train().parameters(), SETFIT_RATE), 0

    def vectors(places: list[int]) -> torch.Tensor:
        return encoding.mean_state(encoder, *encoding.padded([tokens[place] for place in places], encoder.device))

    while (done := (clock() - began) / (0.95 * 60 * MINUTES)) < 1:
        optimiser.param_groups[0]["lr"] = SETFIT_RATE * min(done / 0.1, (1 - done) / 0.9)
        firsts, alike = rng.integers(len(labels), size=PAIRS), np.arange(PAIRS) % 2 == 0
        seconds = [rng.choice(np.flatnonzero((labels == labels[a]) == b)) for a, b in zip(firsts, alike, strict=True)]
        cosines = torch.cosine_similarity(vectors(firsts), vectors(seconds))
        torch.nn.functional.mse_loss(cosines, torch.tensor(alike).float()).backward()
        torch.nn.utils.clip_grad_norm_(encoder.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        steps += 1
    return {"accuracy": fitted(encoder.eval(), tokenizer, splits), "steps": steps, "seconds": clock() - began}


def train(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    """As many epochs as fit into the time, going by a first run of one. The best epoch on validation is tested."""
    settings = settings_of(data, name, seed) | {"model.name": MINILM}
    began = clock()
    evoray.train(settings | {"training.epochs": 1}, out=scratch / "first")
    epochs, began = int(max(1, 60 * MINUTES / (clock() - began))), clock()
    record = evoray.train(settings | {"training.epochs": epochs}, out=scratch / "model")
    return {"accuracy": record["test"]["accuracy"], "epochs": epochs, "seconds": clock() - began}
