import pytest
import torch

from evoray.llm.embedded import load
from evoray.llm.kernels import speed_up
from tests.support import CHAT, T5


@pytest.mark.parametrize("name", [T5, CHAT])
def test_the_faster_layers_give_the_same_logits(name):
    model, ids = load(name, torch.float32), torch.arange(100, 124).view(2, 12)
    layers = [type(module) for module in model.modules()]
    with torch.inference_mode():
        plain = model(input_ids=ids, labels=ids).logits
    speed_up(model, fp32_too=True)
    assert layers != [type(module) for module in model.modules()] or not torch.backends.mkl.is_available()
    with torch.inference_mode():
        torch.testing.assert_close(model(input_ids=ids, labels=ids).logits, plain, atol=1e-3, rtol=1e-4)
