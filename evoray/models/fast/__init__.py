"""Our own forward passes and layers. They compute what transformers does, and `fast_paths=false` turns them off."""

import transformers
from torch import nn

KNOWN = ("T5ForConditionalGeneration", "LlamaForCausalLM", "Qwen2ForCausalLM", "BertModel")
OTHER_ARITHMETIC = ("quantization_config", "sliding_window", "is_decoder", "add_cross_attention")
"""Settings under which one of the known classes computes something that our forward passes do not."""


def is_known(model: transformers.PreTrainedModel) -> bool:
    """Whether one of our forward passes computes exactly this model: no subclass, adapter or quantised layer."""
    stock = all(type(each).__module__.startswith(("transformers.", "torch.nn.")) for each in model.modules())
    plain = all(type(each) is nn.Linear for each in model.modules() if isinstance(each, nn.Linear))
    usual = not any(getattr(model.config, name, None) for name in OTHER_ARITHMETIC)
    return type(model).__name__ in KNOWN and stock and plain and usual
