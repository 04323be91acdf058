"""Layer 2: the prompts that paraphrase and combine, each with the record of its children."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evoray.operators.text import template_requests as requests
from evoray.search.turns import interleaved

SIZE = 3
"""Prompts of each kind that are kept. One more may wait for its trial."""


@dataclass(frozen=True)
class Template:
    id: str
    """The name that its children have as their operator."""
    kind: str
    text: str
    parent: str | None = None
    births: int = 0
    """How many children were asked of it, including those that were rejected."""
    survivors: int = 0

    @property
    def credit(self) -> float:
        """The share of its children that survived, by Laplace's rule, so that a few of them prove little."""
        return (self.survivors + 1) / (self.births + 2)


def starting(variation: Sequence[str]) -> list[Template]:
    wordings = ((kind, *each) for kind in variation for each in enumerate(requests.LAYER_2.get(kind, ())))
    return [Template(f"{kind}:{number}", kind, text + requests.SLOTS[kind]) for kind, number, text in wordings]


def tried(templates: Sequence[Template], kind: str) -> list[Template]:
    """The prompts of one kind that have had children, the best first."""
    return sorted((each for each in templates if each.kind == kind and each.births), key=lambda each: -each.credit)


def in_turn(templates: Sequence[Template], kind: str, generation: int) -> list[Template]:
    """The tried and the untried take turns, also at going first, so that a cap on children starves neither."""
    untried = (each for each in templates if each.kind == kind and not each.births)
    groups = [tried(templates, kind), sorted(untried, key=lambda each: each.parent is None)]
    return interleaved(groups if generation % 2 else groups[::-1])


def selected(templates: Sequence[Template], births: Mapping[str, int], survivors: Mapping[str, int]) -> list[Template]:
    """Add one generation to the records. Of the tried prompts of each kind, the best stay."""
    now = [
        replace(each, births=each.births + births.get(each.id, 0), survivors=each.survivors + survivors.get(each.id, 0))
        for each in templates
    ]
    dropped = [each for kind in requests.LAYER_2 for each in tried(now, kind)[SIZE:]]
    return [each for each in now if each not in dropped]
