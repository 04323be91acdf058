"""The memory that a full batch takes on a GPU, measured on torch's meta device, where nothing is allocated."""

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from evoray.runtime.batch_size import BATCH_TOKENS

ROW_TOKENS, ANSWER_TOKENS = 128, 4


class _Allocations(TorchDispatchMode):
    """Counts the bytes of the tensors that are created and still alive."""

    live = peak = 0

    def __torch_dispatch__(
        self, operation: Callable[..., Any], types: object, arguments: Sequence[object] = (), keywords: Any = None
    ) -> Any:
        result = operation(*arguments, **(keywords or {}))
        for storage in _storages(result) - _storages([arguments, keywords]):
            self._add(storage.nbytes())
            weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


def batch_peak(config: transformers.PretrainedConfig, dtype: torch.dtype, trained: bool) -> int:
    """The bytes beside the weights. It is 0 for a model whose forward pass needs real values."""
    width = min(ROW_TOKENS, getattr(config, "max_position_embeddings", ROW_TOKENS))
    ids = torch.zeros(BATCH_TOKENS["cuda"] // (2 if trained else 1) // width, width, dtype=torch.long, device="meta")
    answers = {"decoder_input_ids": ids[:, :ANSWER_TOKENS]} if config.is_encoder_decoder else {}
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(copy.deepcopy(config), dtype=dtype)
    try:
        with torch.set_grad_enabled(trained), _Allocations() as allocations:
            model(input_ids=ids, **answers)
    except (RuntimeError, ValueError, TypeError):
        return 0
    return allocations.peak


def _storages(values: object) -> set[torch.UntypedStorage]:
    return {each.untyped_storage() for each in tree_leaves(values) if isinstance(each, torch.Tensor)}
