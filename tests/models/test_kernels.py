import shutil
from pathlib import Path

import psutil
import pytest
import torch
from transformers.activations import ACT2FN
from transformers.utils import cached_file

from evoray.models.embedded import EmbeddedModel, load
from evoray.models.fast.kernels import FUSED, PackedLinear, attention, can_pack, spare_rows, speed_up
from evoray.models.fast.ragged import Ragged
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


needs_packing = pytest.mark.skipif(not can_pack(torch.zeros(1)), reason="Weights are packed only on x86.")


@needs_packing
@pytest.mark.parametrize("activation", FUSED)
def test_a_fused_activation_is_that_of_transformers(activation):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(8, 5), torch.randn(37, 8)
    with torch.inference_mode():
        torch.testing.assert_close(PackedLinear(layer)(inputs, *FUSED[activation]), ACT2FN[activation](layer(inputs)))


@needs_packing
def test_a_packed_model_keeps_no_hold_on_its_file(tmp_path):
    shutil.copytree(Path(cached_file(T5, "config.json")).parent, tmp_path / "t5")
    model = EmbeddedModel(str(tmp_path / "t5"), "fp32", few_rows=True)
    assert model and not any(str(tmp_path) in each.path for each in psutil.Process().memory_maps())


def test_attention_in_bf16_is_that_of_torch():
    draw = torch.Generator().manual_seed(0)
    queries, keys, values = (torch.randn(2, 3, length, 16, generator=draw).bfloat16() for length in (5, 7, 7))
    bias = torch.where(torch.arange(7) < torch.tensor([[7], [4]]), 0, -torch.inf).bfloat16()[:, None, None]
    exact = torch.nn.functional.scaled_dot_product_attention(
        queries.float(), keys.float(), values.float(), bias.float(), scale=0.2
    )
    torch.testing.assert_close(attention(queries, keys, values, bias, scale=0.2).float(), exact, atol=0.02, rtol=0)


def test_products_in_bf16_come_in_few_sizes_and_waste_little():
    spare = {rows: spare_rows(rows, torch.bfloat16, torch.device("cpu")) for rows in range(1, 1537)}
    assert len({rows + more for rows, more in spare.items()}) < 100
    assert all(more < min(32, rows / 8) or not more for rows, more in spare.items())
    assert not any(spare_rows(rows, torch.float32, torch.device("cpu")) for rows in spare)


@pytest.mark.parametrize("shape", [(1, 8), (37, 8), (3, 11, 8), (64, 8)])
def test_a_packed_layer_drops_its_spare_rows(shape):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(8, 5).bfloat16(), torch.randn(shape).bfloat16()
    if not can_pack(layer.weight):
        pytest.skip("oneDNN has no bf16 on this CPU.")
    with torch.inference_mode():
        torch.testing.assert_close(PackedLinear(layer)(inputs), layer(inputs), atol=0.02, rtol=0)


@pytest.mark.parametrize("lengths", [(12, 12, 12), (12, 9, 12), (11, 11, 11), (12, 1, 7)])
def test_joined_rows_come_back_as_they_were_whatever_is_spare(lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    rows, tokens = Ragged(mask, torch.bfloat16), torch.arange(mask.numel()).view_as(mask)
    assert not spare_rows(len(joined := rows.joined(tokens)), torch.bfloat16, mask.device)
    assert torch.equal(rows.padded(joined)[mask], tokens[mask])
