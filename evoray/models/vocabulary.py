"""The words that a language model takes to be like a given one, read from its output layer without a forward pass."""

from collections.abc import Sequence

import torch
import transformers
from torch import Tensor
from torch.nn.functional import normalize

NEAREST = 100
"""How many tokens are looked at for each text. Many of them are no words."""
WORD_STARTS = ("▁", "Ġ")
"""How SentencePiece and byte-level BPE mark a token that follows a space."""
CHUNK = 4096


def similar_words(
    head: Tensor, tokenizer: transformers.PreTrainedTokenizerBase, texts: Sequence[str]
) -> list[list[str]]:
    """For each text the words of one token that are nearer to it than to the other texts, the nearest first.

    Nearness is the cosine between centred rows of the `head`, so such words are likely where the text is. It has to
    be mutual, since words such as "the" are near to everything.
    """
    head = head[: len(tokenizer)]
    centre, size = head.mean(dim=0, dtype=torch.float32), min(NEAREST, len(head))

    def directions(rows: Tensor) -> Tensor:
        return normalize(rows - centre)

    def nearest(vectors: Tensor) -> torch.return_types.topk:
        return torch.cat([vectors @ directions(rows).T for rows in head.split(CHUNK)], dim=1).topk(size)

    spelt = (tokenizer.encode(f" {text}", add_special_tokens=False) for text in texts)
    targets, found = normalize(torch.stack([directions(head[tokens]).mean(dim=0) for tokens in spelt])), []
    for place, (cosines, tokens) in enumerate(zip(*nearest(targets), strict=True)):
        near = directions(head[tokens])
        own = tokens[((near @ targets.T).argmax(dim=1) == place) & (cosines >= nearest(near).values[:, -1])].tolist()
        words = [token for token in own if tokenizer.convert_ids_to_tokens(token).startswith(WORD_STARTS)]
        found.append([tokenizer.decode(token).strip() for token in words])
    return found
