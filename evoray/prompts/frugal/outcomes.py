"""What became of each row, and the objectives as a value for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from evoray.data.metrics import label_columns


@dataclass(frozen=True)
class Outcome:
    answer: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    feedback: str = ""
    labels: Sequence[str] = ()
    """The true label and the answered one, which is empty if the answer names none."""
    caveats: Sequence[str] = ()


def columns(outcomes: Sequence[Outcome], names: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """For each name a value for each row, whose mean is the metric and whose spread gives its standard error."""
    macro = [name for name in names if name not in outcomes[0].values]
    table = label_columns(*np.array([each.labels for each in outcomes]).T) if macro else {}
    return {
        name: table[name] if name in macro else np.array([each.values[name] for each in outcomes]) for name in names
    }
