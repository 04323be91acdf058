"""Reading a run's data sets, and saying what they hold."""

from collections.abc import Mapping

from evoray.data.dataset import Sets
from evoray.data.splits import read_dataset
from evoray.errors import InputError
from evoray.report.progress import Progress
from evoray.spec.common import Data


def read_sets(specs: Mapping[str, Data], seed: int, progress: Progress, match: str | None = None) -> Sets:
    sets = {}
    for name, spec in specs.items():
        try:
            sets[name] = read_dataset(spec, seed, match)
        except InputError as error:
            raise InputError(f"In the set {name}: {error}") if name else error from None
        progress.data(sets[name], name)
    return sets
