"""The front of a `text` run. Its objectives count in their order, so a later one only decides a tie."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evoray.engine import Archive, Context
from evoray.methods.text.examples import Examples
from evoray.methods.text.scoring import repeats_of
from evoray.methods.text.spec import ONLY_PART, AnyTextSpec
from evoray.search.candidates import Candidate, Generation, Score
from evoray.search.racing import excess
from evoray.search.recommendation import Contest


class TextArchive(Archive):
    def __init__(self, context: Context[AnyTextSpec]) -> None:
        super().__init__(context, context.objectives[0].name)
        self.children = defaultdict[str, list[Candidate]](list)
        self.is_noisy: bool | None = None
        self.is_settled = False
        """Whether the best member has had the repeats that check the function for noise."""

    def add(self, generation: Generation) -> None:
        super().add(generation)
        for child in generation.children:
            if len(child.parents) == 1:
                self.children[child.parents[0]].append(child)

    def rank(self, member: Candidate) -> tuple[float, ...]:
        values = member.score.values
        return excess(values, self.limits), *(each.cost(values) for each in self.objectives)

    def best(self, count: int) -> list[Candidate]:
        scored = (each for each in self.candidates.values() if each.score.values)
        return sorted((each for each in scored if not excess(each.score.values, self.limits)), key=self.rank)[:count]

    def add_repeats(self, finalists: Sequence[Candidate]) -> None:
        """The front is formed anew from the finalists' repeats. One that has failed in them leaves it."""
        self.front = [each for each in finalists if not each.score.error] or self.front
        self.add_validation(finalists, {each.id: each.score for each in finalists})
        self.front = self.front or list(filter(None, [self.start]))

    def choose_metric(self, challenger: Score, start: Score) -> None:
        """A challenger is confirmed by the first objective in which it does not tie with the start."""
        names = [each.name for each in self.objectives]
        self.metric = next((name for name in names if challenger.values.get(name) != start.values.get(name)), names[0])

    def contest(self) -> Contest:
        """Exact scores need no confirmation."""
        if self.is_settled and self.is_noisy is False:
            return Contest(self.front[0], self.front[:1], lambda member: 0)
        return replace(
            super().contest(), quality=lambda member: -sum(self.rank(e) < self.rank(member) for e in self.front)
        )

    def describe(self, member: Candidate) -> dict[str, Any]:
        parts = member.genome["parts"]
        if not self.context.spec.parts:
            return {"text": parts[ONLY_PART]}
        return {"parts": parts, "text": joined(parts)}

    def findings(self) -> dict[str, Any]:
        examples = Examples.of(self.context.sets)
        rows = {name: sum(map(bool, getattr(examples, name))) for name in ("train", "validation", "test")}
        if self.is_noisy and not examples.test:
            rows["test"] = repeats_of(self.context.spec, examples)
        return {"rows": rows, "noisy": self.is_noisy if self.is_settled else None}


def joined(parts: dict[str, str]) -> str:
    return (
        "\n\n".join(f"[{name}]\n{text}" for name, text in parts.items()) if len(parts) > 1 else "".join(parts.values())
    )
