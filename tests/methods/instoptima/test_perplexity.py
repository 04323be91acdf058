import math

import pytest
import torch
from scipy.stats import spearmanr

from evoray.methods.instoptima.perplexity import PASSES, PseudoPerplexity
from tests.support import ROBERTA

TEXTS = [
    "Read the review and say whether it is positive or negative.",
    "Review the read and whether say it negative is or positive.",
    "Please tell me which of the following emotions the writer of this text feels.",
    "Classify emotion text anger disgust fear joy sadness now go",
    "Write a short headline that sums up the news story below.",
    "Does the first sentence imply the second, or does it contradict it?",
    "Ticket team which route it the, billing either shipping perhaps?",
    "Decide what the customer thinks of the given aspect of the laptop.",
    "Go to the customer support ticket to send it to the customer.",
    "Choose the topic of the article: business, sports, science or world news.",
    "Should we send this support ticket to the... team?",
    "Summarize the following paragraph in one sentence, using plain words.",
]


@pytest.fixture(scope="module")
def perplexity():
    return PseudoPerplexity(ROBERTA, "fp32")


@torch.inference_mode()
def plain(perplexity, text, passes):
    ids, losses = perplexity.tokenizer(text, return_tensors="pt").input_ids, []
    for first in range(1, min(passes + 1, ids.shape[1] - 1)):
        masked, places = ids.clone(), range(first, ids.shape[1] - 1, passes)
        masked[0, places] = perplexity.tokenizer.mask_token_id
        logs = perplexity.model(input_ids=masked).logits[0].log_softmax(dim=-1)
        losses += [-logs[place, ids[0, place]].item() for place in places]
    return math.exp(sum(losses) / len(losses))


@pytest.mark.parametrize(("text", "passes"), [(TEXTS[0], PASSES), (TEXTS[0], 1000), ("Mood?", PASSES)])
def test_the_batched_form_is_the_plain_one(perplexity, text, passes):
    assert perplexity(text, passes) == pytest.approx(plain(perplexity, text, passes), rel=1e-3)


@pytest.mark.long
def test_eight_passes_rank_texts_as_one_pass_a_token_does(perplexity):
    fast, exact = ([perplexity(text, passes) for text in TEXTS] for passes in (PASSES, 1000))
    assert spearmanr(fast, exact).statistic > 0.95


def test_it_measures_fluency_and_not_length(perplexity):
    assert 10 * perplexity(TEXTS[0]) < perplexity(TEXTS[1])


def test_the_end_of_a_text_beyond_the_window_counts(perplexity, monkeypatch):
    monkeypatch.setattr("evoray.methods.instoptima.perplexity.LONGEST_WINDOW", 14)
    assert perplexity(f"{TEXTS[0]} {TEXTS[0]}") < perplexity(f"{TEXTS[0]} {TEXTS[1]}")
