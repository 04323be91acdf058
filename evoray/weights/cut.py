"""Running a model in two parts: the frozen one, whose output can be kept, and the rest.

The cut works on any architecture without knowing its code. A probe shows in which order the modules run. The frozen
part then ends at the input of one module, and the rest starts by putting a kept input there.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

Inputs = Mapping[str, Tensor]


class _Reached(Exception):
    """Stops a forward pass, and carries the input of the module at which it stopped."""


def input_of(module: nn.Module, model: nn.Module, inputs: Inputs) -> Tensor:
    def stop(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        raise _Reached(arguments[0])

    try:
        with module.register_forward_pre_hook(stop):
            model(**inputs)
    except _Reached as reached:
        return reached.args[0]
    raise LookupError("the model does not run this module")


@dataclass(frozen=True)
class Cut:
    model: nn.Module
    entry: nn.Module
    """The first block, or the first module after the blocks, that holds an evolving tensor."""
    skipped: Mapping[nn.Module, Any]
    """The blocks before it, with their outputs for the probe. Those stand in for them, and are never used."""
    probe: Inputs
    pooled: bool
    """Whether a row is one vector by now, so that its tokens no longer matter."""

    def above(self, hidden: Tensor, inputs: Inputs | None) -> Tensor:
        """Compute the logits from the frozen part's output. A pooled cut needs no inputs."""
        with _replaced(self.skipped), self.entry.register_forward_pre_hook(lambda _, old: (hidden, *old[1:])):
            return self.model(**(inputs or self.probe)).logits


@torch.no_grad()
def find_cut(model: nn.Module, evolving: Collection[Tensor], sample: Inputs) -> Cut | None:
    """Find the frozen part. There is none if no block is frozen, or if the two parts give other logits for `sample`."""
    blocks = [block for module in model.modules() if isinstance(module, nn.ModuleList) for block in module]
    holders = {module for module in model.modules() if not set(evolving).isdisjoint(module.parameters(recurse=False))}
    probe = {key: values[:1] for key, values in sample.items()}
    started: list[nn.Module] = []
    outputs: dict[nn.Module, Any] = {}
    with ExitStack() as hooks:
        for module in {*blocks, *holders}:
            hooks.enter_context(module.register_forward_pre_hook(lambda module, _: started.append(module)))
            hooks.enter_context(module.register_forward_hook(lambda module, _, out: outputs.update({module: out})))
        model(**probe)
    if not holders.issubset(started):
        return None
    place, entry = next(each for each in enumerate(started) if not holders.isdisjoint(each[1].modules()))
    if not place or started.count(entry) > 1:
        return None
    with suppress(RuntimeError, IndexError, ValueError):
        hidden = input_of(entry, model, sample)
        cut = Cut(model, entry, {block: outputs[block] for block in started[:place]}, probe, hidden.ndim == 2)
        # Rows are kept without their padding, which comes back as zeros.
        kept = (hidden, None) if cut.pooled else (hidden * sample["attention_mask"].unsqueeze(-1), sample)
        if torch.allclose(cut.above(*kept), model(**sample).logits, atol=1e-5):
            return cut
    return None


@contextmanager
def _replaced(outputs: Mapping[nn.Module, Any]) -> Iterator[None]:
    for module, output in outputs.items():
        module.forward = partial(lambda output, *arguments, **keywords: output, output)
    try:
        yield
    finally:
        for module in outputs:
            del module.forward
