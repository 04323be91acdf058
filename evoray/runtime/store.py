"""Values that stay in Ray's object store, while the driver holds only references to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from evoray.errors import Lost


@dataclass(frozen=True)
class Stored(Sequence[Any]):
    """Reading an item fetches that one alone. Its NumPy arrays are the store's own memory, and no copies."""

    references: Sequence[ray.ObjectRef]

    def __len__(self) -> int:
        return len(self.references)

    def __getitem__(self, place: Any) -> Any:
        try:
            return ray.get(self.references[place])
        except ray.exceptions.ObjectLostError:
            raise Lost("Ray lost stored weights, as happens when a machine goes down.") from None


def store(values: Iterable[object]) -> Stored:
    return Stored([ray.put(value) for value in values])
