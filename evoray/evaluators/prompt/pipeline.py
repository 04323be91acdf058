"""The user's own function from a prompt and rows to scores."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evoray.data.dataset import Dataset
from evoray.evaluators.function import outcome_of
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

    def outcomes(self, results: Sequence[Any], prompt: Texts, rows: int, seconds: float) -> list[Outcome]:
        if len(results) != rows:
            raise ValueError(f"it returned {len(results)} results for {rows} rows")
        parts = () if isinstance(prompt, str) else prompt
        return [outcome_of(result, self.names, {"latency": seconds / rows}, parts) for result in results]
