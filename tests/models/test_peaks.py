import pytest
import torch
import transformers

from evoray.engine.memory_estimate import model_memory
from evoray.models.peaks import batch_peak
from evoray.runtime.placement import GIB, Demand, Node, place
from tests.support import CHAT

SIZES = {"hidden_size": 64, "intermediate_size": 4096, "num_attention_heads": 1, "num_hidden_layers": 6}


def test_scoring_holds_one_layer_and_training_holds_all():
    config, inner = transformers.BertConfig(**SIZES), 8192 * 4096 * 4
    assert batch_peak(config, torch.float32, trained=False) == pytest.approx(2 * inner, rel=0.1)
    assert batch_peak(config, torch.bfloat16, trained=False) == pytest.approx(inner, rel=0.1)
    assert batch_peak(config, torch.float32, trained=True) == pytest.approx(6 * inner, rel=0.2)


def test_a_mixture_of_experts_can_be_planned_for():
    config = transformers.MixtralConfig(**SIZES, num_key_value_heads=1)
    assert 0 <= batch_peak(config, torch.bfloat16, trained=False) < 2 * GIB


@pytest.mark.parametrize(("gib", "actors"), [(24, 3), (5, 1)])
def test_actors_share_a_gpu_only_with_room_for_full_batches_and_one_makes_do_with_less(gib, actors):
    need = model_memory(CHAT, "model.name", "bf16", trained=True)
    demand = Demand(8, "auto", need.total, 0, at_full_batches=need.at_full_batches)
    assert place(demand, [Node(16, 64 * GIB, 1, gib * GIB)]).actors == actors
