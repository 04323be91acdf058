"""The user's own function from a prompt and rows to scores. Each actor hosts one `Pipeline`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evoray.data.dataset import Row
from evoray.prompts.outcomes import Outcome


@dataclass(frozen=True)
class Pipeline:
    function: Callable[..., Any]
    names: Sequence[str]
    """The names of the values that each row's result has to have."""

    def grade(self, prompt: str, rows: Sequence[Row]) -> list[Outcome] | str:
        """The outcomes, or why there are none. One failure of a pipeline does not end the run."""
        try:
            results = list(self.function(prompt, [dict(row) for row in rows]))
            if len(results) != len(rows):
                raise ValueError(f"it returned {len(results)} results for {len(rows)} rows")
            return list(map(self._outcome, results))
        except Exception as error:
            return f"the pipeline failed with {type(error).__name__}: {str(error)[:300]}"

    def _outcome(self, result: Any) -> Outcome:
        if not isinstance(result, Mapping):
            result = dict(zip(("score", "feedback"), result if isinstance(result, tuple) else [result], strict=False))
        if missing := [name for name in self.names if name not in result]:
            raise ValueError(f"a row's result has no {missing[0]!r}")
        values = {name: float(result[name]) for name in self.names}
        if not all(map(math.isfinite, values.values())):
            raise ValueError(f"a row's result is not finite: {values}")
        return Outcome(str(result.get("answer", "")), values, str(result.get("feedback") or ""))
