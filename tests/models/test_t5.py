import pytest
import torch
import transformers

from evoray.models import likelihoods
from evoray.models.decoding import EncoderDecoder
from evoray.models.fast.kernels import speed_up
from evoray.models.fast.t5 import T5Decoding
from evoray.models.tokens import Prompt


@pytest.mark.parametrize("packed", [False, True], ids=["as on a GPU", "packed"])
@pytest.mark.parametrize("kind", ["relu", "gated-gelu", "gated-silu"])
@pytest.mark.parametrize("lengths", [(3, 40, 1, 17), (5, 5, 5, 5)])
@torch.inference_mode()
def test_each_step_gives_the_logits_of_transformers(kind, lengths, packed, monkeypatch):
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 3}
    config = transformers.T5Config(
        **sizes, feed_forward_proj=kind, tie_word_embeddings=kind == "relu", decoder_start_token_id=0
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    prompts = [Prompt((), tuple(torch.randint(50, (length,)).tolist())) for length in lengths]
    answers = torch.randint(50, (4, 3))
    labels = [(7, 8, 1), (3,), (7, 1), (7, 8, 9, 1), (2, 8, 1), (7, 4, 4, 4, 4, 4, 4, 1), (9, 1)]
    monkeypatch.setattr(likelihoods, "TREE_TOKENS", 4 * 5)

    def steps(decoding):
        logits = [decoding.first, likelihoods.later_tokens(decoding, labels), decoding.feed(answers)]
        decoding.rewind(2)
        decoding.keep([2, 0, 0])
        return [*logits, decoding.feed(answers[:3, :2]), decoding.feed(answers[:3, 2:])]

    plain = steps(EncoderDecoder(model, prompts))
    speed_up(model, packed)
    torch.testing.assert_close(steps(T5Decoding(model, prompts)), plain, atol=1e-4, rtol=1e-4)
