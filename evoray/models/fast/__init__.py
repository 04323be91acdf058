"""Our own forward passes and layers. They compute what transformers does, and `fast_paths=false` turns them off."""

import math

import transformers
from torch import nn

from evoray.models.decoding import rope_switch

KNOWN = ("T5ForConditionalGeneration", "LlamaForCausalLM", "Qwen2ForCausalLM", "BertModel")
OTHER_ARITHMETIC = ("is_heterogeneous", "quantization_config", "sliding_window", "is_decoder", "add_cross_attention")
"""Settings under which one of the known classes computes something that our forward passes do not."""


def is_known(model: transformers.PreTrainedModel) -> bool:
    """Whether one of our forward passes computes exactly this model: no subclass, adapter or quantised layer."""
    stock = all(type(each).__module__.startswith(("transformers.", "torch.nn.")) for each in model.modules())
    plain = all(type(each) is nn.Linear for each in model.modules() if isinstance(each, nn.Linear))
    if type(model).__name__ not in KNOWN or not stock or not plain:
        return False
    usual = not any(getattr(model.config, name, None) for name in OTHER_ARITHMETIC)
    return usual and rope_switch(model.config) == math.inf
