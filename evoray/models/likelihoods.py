"""The log-probabilities of given answers, for a batch of prompts that a model has read."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from evoray.models.decoding import Decoding
from evoray.models.fast.t5 import T5Decoding
from evoray.models.tokens import Tokens

TREE_TOKENS = 512
"""The most tokens, over all rows, in one pass through a tree of answers. Each has logits for the whole vocabulary."""


def later_tokens(decoding: Decoding, answers: Sequence[Tokens]) -> Tensor:
    """For each row and answer, the summed log-probabilities of its tokens after the first."""
    rows, device = len(decoding.first), decoding.first.device
    sums, longer = (
        torch.zeros(rows, len(answers), device=device),
        [p for p, each in enumerate(answers) if len(each) > 1],
    )
    if isinstance(decoding, T5Decoding):
        for places, beginnings in _trees(answers, longer, TREE_TOKENS // rows):
            following = decoding.after_each(list(beginnings)).float().log_softmax(dim=-1)
            for place in places:
                nodes = [beginnings[answers[place][:end]] for end in range(1, len(answers[place]))]
                sums[:, place] = following[:, nodes, list(answers[place][1:])].sum(dim=1)
        return sums
    for place in longer:
        tokens = torch.tensor(answers[place], device=device).expand(rows, -1)
        following = decoding.feed(tokens[:, :-1]).float().log_softmax(dim=-1)
        sums[:, place] = following.gather(2, tokens[:, 1:, None]).sum(dim=(1, 2))
        decoding.rewind(len(answers[place]) - 1)
    return sums


def _trees(
    answers: Sequence[Tokens], places: Sequence[int], most: int
) -> Iterator[tuple[list[int], dict[Tokens, int]]]:
    """Groups of answers with up to `most` distinct prefixes, which are numbered. Sorting lets answers share them."""
    group, beginnings = list[int](), dict[Tokens, int]()
    for place in sorted(places, key=lambda place: answers[place]):
        own = [answers[place][:end] for end in range(1, len(answers[place]))]
        if group and len(beginnings.keys() | own) > most:
            yield group, beginnings
            group, beginnings = [], {}
        group.append(place)
        for each in own:
            beginnings.setdefault(each, len(beginnings))
    if group:
        yield group, beginnings
