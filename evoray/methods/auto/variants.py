"""The systems that cost no call, because they only put other stages around answers and states that are known."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from evoray.evaluators.system.genome import changed, query_of
from evoray.search.candidates import Genome

SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8)
"""The shares of rows that the first stage of a cascade may pass on."""


def variants_of(
    source: Genome, layers: Sequence[int], students: Sequence[str], cheap_models: Sequence[str]
) -> Iterator[tuple[str, Genome]]:
    """Each system that ends in this source or in another of its `layers`, with the name of its operator."""
    for layer in layers if "readout" in source else [None]:
        yield "readout", (last := changed(query_of(source), readout=layer))
        for student in students:
            yield "blend", changed(last, student=student)
        firsts: list[Mapping[str, object]] = [{"student": each} for each in students]
        firsts += [{"cheap_model": each} for each in cheap_models]
        for first, share in product(firsts, SHARES):
            yield "cascade", changed(last, **first, share=share)
