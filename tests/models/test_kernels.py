import pytest
import torch

from evoray.models.embedded import load
from evoray.models.fast.kernels import attention, speed_up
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


def test_attention_in_bf16_is_that_of_torch():
    draw = torch.Generator().manual_seed(0)
    queries, keys, values = (torch.randn(2, 3, length, 16, generator=draw).bfloat16() for length in (5, 7, 7))
    bias = torch.where(torch.arange(7) < torch.tensor([[7], [4]]), 0, -torch.inf).bfloat16()[:, None, None]
    exact = torch.nn.functional.scaled_dot_product_attention(
        queries.float(), keys.float(), values.float(), bias.float(), scale=0.2
    )
    torch.testing.assert_close(attention(queries, keys, values, bias, scale=0.2).float(), exact, atol=0.02, rtol=0)
