import torch
import transformers
from numpy.random import default_rng

from evoray.models.cache import RoomyCache, closing_gaps


def test_it_holds_what_the_cache_of_transformers_would():
    rng, ours, theirs, rows = default_rng(0), RoomyCache(), transformers.DynamicCache(), 3
    for _ in range(60):
        keys, values = torch.from_numpy(rng.random((2, rows, 2, rng.integers(2, 30), 4)))
        torch.testing.assert_close(ours.update(keys, values, 0), theirs.update(keys, values, 0), atol=0, rtol=0)
        kept, cut = torch.from_numpy(rng.integers(rows, size=rng.integers(1, 6))), int(rng.integers(1, 3))
        rows = len(kept)
        for cache in (ours, theirs):
            cache.crop(-cut)
        ours.keep(kept.tolist())
        theirs.batch_select_indices(kept)


def test_the_last_rows_fill_the_gaps():
    assert closing_gaps([0, 2, 3, 5, 6]) == [0, 6, 2, 3, 5]
