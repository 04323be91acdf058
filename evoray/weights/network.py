"""A classifier on its device with its rows. What its frozen part makes of them is computed once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from evoray.models import hub
from evoray.models.fast.bert import Snapshot
from evoray.models.fast.trust import trusts_classifier
from evoray.runtime.batch_size import BATCH_TOKENS, allowed
from evoray.weights.cut import Inputs, find_cut, input_of
from evoray.weights.genome import Genes, output_layer, view
from evoray.weights.pooling import MeanPooled
from evoray.weights.rows import Index, Part, Parts

FrozenActivations = Mapping[Part, Sequence[tuple[Index, NDArray[np.float32]]]]
"""Batches of rows, each with what the frozen part makes of it."""


class Network:
    def __init__(
        self, model: PreTrainedModel, evolving: Sequence[str], rows: Parts, precision: str, fast: bool = True
    ) -> None:
        self.model, self.rows = model.to(hub.device()).eval(), rows
        self.genes = Genes(self.model, evolving)
        self.bf16 = hub.dtype(precision) == torch.bfloat16
        self.has_own_pass = fast and isinstance(model, MeanPooled) and trusts_classifier(model)
        self.batch_tokens = BATCH_TOKENS[self.model.device.type]
        first = next(iter(rows))
        by_length = np.argsort(rows[first].lengths, kind="stable")
        self.cut = find_cut(self.model, self.genes.tensors.values(), self._inputs(first, by_length[[0, -1]]))
        self._below: dict[Part, Tensor | list[Tensor]] = {}

    @torch.no_grad()
    def below(self, splits: Sequence[str], share: int = 0, shares: int = 1) -> FrozenActivations:
        """The frozen part's output for one share of the batches. The batches are the same however they are shared."""
        return {
            part: [
                (batch, self._frozen(part, batch).float().cpu().numpy())
                for whole in rows.batches(self.batch_tokens)[share::shares]
                for batch in rows.batches(allowed(self.batch_tokens), whole)
            ]
            for part, rows in self.rows.items()
            if self.cut and part[1] in splits
        }

    def keep(self, shares: Iterable[FrozenActivations]) -> None:
        """Take all shares of `below`. Rows that are still tokens stay where they are, in the object store."""
        kept: dict[Part, dict[int, Tensor]] = {}
        for share in shares:
            for part, outputs in share.items():
                rows = self.rows[part]
                for batch, output in outputs:
                    for row, hidden in zip(batch, view(output), strict=True):
                        kept.setdefault(part, {})[row] = hidden if hidden.ndim == 1 else hidden[: rows.lengths[row]]
        for part, by_row in kept.items():
            ordered = [by_row[row] for row in range(len(by_row))]
            self._below[part] = torch.stack(ordered).to(self.model.device) if ordered[0].ndim == 1 else ordered

    def batches(self, part: Part, among: Index, copies: int = 1) -> list[Index]:
        """Rows in groups that fit into one forward pass, even with so many `copies` of each."""
        pooled = isinstance(self._below.get(part), Tensor)
        return [among] if pooled else self.rows[part].batches(allowed(self.batch_tokens) // copies, among)

    def logits(self, part: Part, batch: Index) -> Tensor:
        below = self._below.get(part)
        if self.cut and isinstance(below, Tensor):
            return self.cut.above(below[batch], None)
        with self._precision(part):
            if self.cut and below is not None:
                hidden = pad_sequence([below[row] for row in batch], batch_first=True).to(self.model.device)
                return self.cut.above(hidden, self._inputs(part, batch)).float()
            return self.model(**self._inputs(part, batch)).logits.float()

    def predict(self, part: Part, count: int | None = None) -> Tensor:
        """The logits of the first `count` rows, in their order."""
        return self.predictor(part)(np.arange(len(self.rows[part]))[:count])

    @torch.no_grad()
    def predictor(self, part: Part) -> Callable[[Index], Tensor]:
        """A function from distinct rows to their logits. It is valid until the weights change."""
        dtype = torch.bfloat16 if self._in_bf16(part) else torch.float32
        snapshot = Snapshot(self.model, dtype) if self.has_own_pass and part not in self._below else None

        @torch.no_grad()
        def predict(among: Index) -> Tensor:
            batches = self.batches(part, among)
            logits = [snapshot.logits(self._inputs(part, b)) if snapshot else self.logits(part, b) for b in batches]
            return _in_order(logits, batches).cpu()[among.argsort().argsort()]

        return predict

    @torch.no_grad()
    def features(self, part: Part) -> Tensor:
        """What the output layer reads, for each row."""
        last = output_layer(self.model)
        if self.cut and self.cut.entry is last and isinstance(below := self._below.get(part), Tensor):
            return below
        batches, found = self.batches(part, np.arange(len(self.rows[part]))), []
        with last.register_forward_pre_hook(lambda _, arguments: found.append(arguments[0])):
            for batch in batches:
                self.logits(part, batch)
        return _in_order(found, batches)

    def _frozen(self, part: Part, batch: Index) -> Tensor:
        assert self.cut
        with self._precision(part):
            return input_of(self.cut.entry, self.model, self._inputs(part, batch))

    def _inputs(self, part: Part, batch: Index) -> Inputs:
        rows = self.rows[part]
        width = rows.lengths[batch].max()
        return {key: view(ids[batch, :width]).to(self.model.device, torch.long) for key, ids in rows.inputs.items()}

    def _precision(self, part: Part) -> AbstractContextManager[object]:
        return torch.autocast(self.model.device.type, torch.bfloat16, enabled=self._in_bf16(part))

    def _in_bf16(self, part: Part) -> bool:
        """The test split is scored in fp32, so that the saved model gives the reported score."""
        return self.bf16 and part[1] != "test"


def _in_order(values: Sequence[Tensor], batches: Sequence[Index]) -> Tensor:
    return torch.cat(list(values))[np.argsort(np.concatenate(batches))]
