"""Values that stay in Ray's object store, while the driver holds only references to them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from evoray.errors import Lost


@dataclass(frozen=True)
class Stored(Sequence[Any]):
    """Reading an item fetches only that one. Its NumPy arrays are views of the store's memory, not copies."""

    references: Sequence[ray.ObjectRef]
    node: str | None = None
    """Where the values were made."""

    def __len__(self) -> int:
        return len(self.references)

    def __getitem__(self, place: Any) -> Any:
        try:
            return ray.get(self.references[place])
        except ray.exceptions.ObjectLostError:
            raise Lost("Ray lost stored weights, as happens when a machine goes down.") from None


def store(values: Iterable[object]) -> Stored:
    return Stored([ray.put(value) for value in values], ray.get_runtime_context().get_node_id())


def homes_of(arguments: Iterable[object]) -> Iterator[str]:
    """The node of each `Stored` among a call's arguments, and in the lists among them."""
    for argument in arguments:
        values = argument if isinstance(argument, list | tuple) else [argument]
        yield from (each.node for each in values if isinstance(each, Stored) and each.node)
