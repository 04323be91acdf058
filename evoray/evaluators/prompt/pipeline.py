"""The user's own function from a prompt and rows to scores. Without `ask`, each actor hosts one `Pipeline`."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evoray.data.dataset import Dataset, Row
from evoray.prompts.genome import Parts, prompt_of
from evoray.search.candidates import Genome
from evoray.search.outcomes import Outcome

Texts = str | dict[str, str]


def takes_ask(function: Callable[..., Any]) -> bool:
    return "ask" in inspect.signature(function).parameters


def given_texts(genome: Genome, data: Dataset) -> Texts:
    """What the function gets as its prompt: the texts of its parts, or else one text."""
    prompt = prompt_of(genome)
    return prompt.given(data) if isinstance(prompt, Parts) else prompt.text(data)


def failure(error: Exception) -> str:
    return f"the pipeline failed with {type(error).__name__}: {str(error)[:300]}"


@dataclass(frozen=True)
class Pipeline:
    function: Callable[..., Any]
    names: Sequence[str]
    """The names of the values that each row's result has to have."""

    def grade(self, prompt: Texts, rows: Sequence[Row]) -> list[Outcome] | str:
        """The outcomes, or why there are none. One failure of a pipeline does not end the run."""
        try:
            return self.outcomes(prompt, rows)
        except Exception as error:
            return failure(error)

    def outcomes(self, prompt: Texts, rows: Sequence[Row], **ask: object) -> list[Outcome]:
        own = prompt if isinstance(prompt, str) else dict(prompt)
        results = list(self.function(own, [dict(row) for row in rows], **ask))
        if len(results) != len(rows):
            raise ValueError(f"it returned {len(results)} results for {len(rows)} rows")
        return [self._outcome(result, prompt) for result in results]

    def _outcome(self, result: Any, prompt: Texts) -> Outcome:
        if not isinstance(result, Mapping):
            result = dict(zip(("score", "feedback"), result if isinstance(result, tuple) else [result], strict=False))
        if missing := [name for name in self.names if name not in result]:
            raise ValueError(f"a row's result has no {missing[0]!r}")
        values = {name: float(result[name]) for name in self.names}
        if not all(map(math.isfinite, values.values())):
            raise ValueError(f"a row's result is not finite: {values}")
        answer, feedback = str(result.get("answer", "")), result.get("feedback") or ""
        if not (isinstance(feedback, Mapping) and isinstance(prompt, dict)):
            return Outcome(answer, values, str(feedback))
        if unknown := [name for name in feedback if name not in prompt]:
            raise ValueError(f"a row's feedback is for {unknown[0]!r}, which is no part")
        return Outcome(answer, values, remarks={name: str(text) for name, text in feedback.items() if text})
