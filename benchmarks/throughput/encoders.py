"""An encoder's logits in the engines that someone who wants speed would use."""

import os
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from tempfile import mkdtemp

import joblib
import torch
from torch import Tensor, nn

from evoray.models import hub

Logits = Callable[[Tensor, Tensor], Tensor]
"""From a batch's token ids and their mask."""


class OfIdsAndMask(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = deepcopy(model).eval()

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=ids, attention_mask=mask).logits


def in_torch(model: nn.Module, precision: str, scratch: Path) -> Logits:
    module = OfIdsAndMask(model).to(hub.device(), hub.dtype(precision))
    return torch.inference_mode()(lambda *batch: module(*(each.to(hub.device()) for each in batch)).float().cpu())


def in_onnxruntime(model: nn.Module, precision: str, scratch: Path) -> Logits:
    """The graph goes through its optimiser for transformers, and for int8 through dynamic quantisation."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    path, module, axes = (
        f"{mkdtemp(dir=scratch)}/model.onnx",
        OfIdsAndMask(model).cpu(),
        {"ids": [0, 1], "mask": [0, 1]},
    )
    module.model.set_attn_implementation("eager")
    example = torch.ones(2, 8, dtype=torch.long), torch.ones(2, 8, dtype=torch.long).tril(5)
    torch.onnx.export(module, example, path, input_names=list(axes), dynamic_axes=axes, dynamo=False)
    optimize_model(path, "bert", model.config.num_attention_heads, model.config.hidden_size).save_model_to_file(path)
    if precision == "int8":
        quantize_dynamic(path, path, extra_options={"DefaultTensorType": 1})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = joblib.cpu_count()
    session = onnxruntime.InferenceSession(path, options)
    return lambda ids, mask: torch.from_numpy(session.run(None, {"ids": ids.numpy(), "mask": mask.numpy()})[0])


ENCODERS = {"torch": in_torch, "onnxruntime": in_onnxruntime}
