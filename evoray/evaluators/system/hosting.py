"""What each actor of an `auto` run hosts: the embedded task models, and the student's encoder."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evoray.backends.chat import Request
from evoray.data.dataset import Dataset, Row
from evoray.evaluators.prompt.hosting import TaskModels
from evoray.evaluators.system.spec import SystemTask
from evoray.models import hub
from evoray.models.precision import needs_fp32
from evoray.models.training import descend, warm_then_decay
from evoray.prompts.genome import ChatPrompt
from evoray.runtime.location import located
from evoray.systems import encoding
from evoray.systems.features import Table, Tensors

BATCH_ROWS, LEARNING_RATE, HEAD_GAIN = 16, 1e-4, 10


class SystemModels(TaskModels):
    def __init__(self, spec: SystemTask, data: Dataset) -> None:
        """`precision=auto` is fp32, as in an export, except for a large model on a GPU."""
        names = [located(each.name) for each in spec.task_models().values() if each.embedded]
        is_exact = spec.precision == "auto" and (
            hub.device().type == "cpu" or all(needs_fp32(name, "auto") for name in names)
        )
        super().__init__(spec.model_copy(update={"precision": "fp32"}) if is_exact else spec, data)
        self.data = data
        if name := spec.encoder:
            hub.silence()
            encoder, self.tokenizer = encoding.load_encoder(located(name))
            self.encoder = encoder.to(hub.device())

    def shapes(self) -> dict[str, tuple[int, int, bool]]:
        """For each role, its model's layers, its context, and whether it is an encoder-decoder."""
        return {r: (len(encoding.layers_of(m.model)), m.codec.context, m.codec.seq2seq) for r, m in self.models.items()}

    def vectors(self, texts: Sequence[str]) -> tuple[Tensors, float]:
        began = time.perf_counter()
        return {"vectors": encoding.vectors(self.encoder, self.tokenizer, texts)}, time.perf_counter() - began

    def states(
        self, role: str, prompt: ChatPrompt, rows: Sequence[Row], layers: Sequence[int]
    ) -> tuple[Tensors, float]:
        model, began = self.models[role], time.perf_counter()
        prompts = [model.codec.prompt(Request.of(prompt.chat(row, self.data), 1)) for row in rows]
        states = encoding.states(model.model, prompts, layers, model.codec.context)
        tokens = np.minimum(list(map(len, prompts)), model.codec.context)
        return {"states": states, "tokens": tokens}, time.perf_counter() - began

    def tune(
        self, texts: Sequence[str], truths: Sequence[int], unseen: Sequence[str], epochs: int
    ) -> tuple[Tensors, Table]:
        """Fine-tune a copy of the encoder with Adam. Return its weights, and its scores for the `unseen` texts."""
        classifier = encoding.Classifier(self.encoder, len(self.data.labels))
        sequences, device = encoding.encoder_tokens(self.tokenizer, texts), self.encoder.device
        rng, count = np.random.default_rng(self.spec.seed), math.ceil(len(texts) / BATCH_ROWS)
        batches = [batch for _ in range(epochs) for batch in np.array_split(rng.permutation(len(texts)), count)]

        def losses(batch: Any) -> Iterator[Tensor]:
            """A batch is read in two halves by length, which saves most of its padding."""
            for half in np.array_split(sorted(batch, key=lambda place: len(sequences[place])), min(2, len(batch))):
                logits = HEAD_GAIN * classifier(*encoding.padded([sequences[place] for place in half], device))
                targets = torch.tensor([truths[place] for place in half], device=device)
                yield torch.nn.functional.cross_entropy(logits, targets, reduction="sum") / len(batch)

        rate = warm_then_decay(LEARNING_RATE, len(batches))
        for _ in descend(classifier, map(losses, batches), rate, 0.01, self.spec.seed):
            pass
        weights = {name: each.cpu().numpy() for name, each in classifier.state_dict().items()}
        return weights, encoding.tuned_scores(classifier, self.tokenizer, unseen)

    def load_tuned(self, weights: Tensors) -> None:
        self.tuned = encoding.Classifier(self.encoder, len(self.data.labels), weights)

    def tuned_scores(self, texts: Sequence[str]) -> tuple[Tensors, float]:
        began = time.perf_counter()
        return {"scores": encoding.tuned_scores(self.tuned, self.tokenizer, texts)}, time.perf_counter() - began
