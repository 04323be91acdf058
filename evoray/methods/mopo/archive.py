"""The front of a MOPO run: a last selection over all generations, which a fresh sample of texts then settles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoray.data.dataset import SPLITS
from evoray.engine import Archive, Context
from evoray.evaluators.prompt.decoding import decoding
from evoray.methods.mopo.problem import text_tokens, texts_of
from evoray.methods.mopo.spec import MopoSpec
from evoray.methods.mopo.strategy import ranked_by, selection
from evoray.search import pareto
from evoray.search.candidates import GIVEN, Candidate, Generation, Score, Stalled
from evoray.storage.result import Template

LEADERS = 3
"""So many of the best means, and of the best starts, are sampled again, so that neither is merely the luckiest."""


class MopoArchive(Archive):
    fitness_split = "train"

    def __init__(self, context: Context[MopoSpec]) -> None:
        super().__init__(context, metric="mean")
        self.spec, self.scored = context.spec, list[Candidate]()
        self.ratings: dict[str, dict[str, float]] = {}

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        self.scored += children
        self._settle(self.to_score("validation"))

    def to_score(self, split: str) -> list[Candidate]:
        """The finalists. Crowding alone would drop balanced prompts first, and with them the best mean."""
        if split == "test":
            return super().to_score(split)
        starts = ranked_by([each for each in self.scored if each.operator == GIVEN])
        chosen = (*starts[:LEADERS], *ranked_by(self.scored)[:LEADERS], *selection(self.scored, self.spec))
        return list({each.id: each for each in chosen}.values())

    def add_validation(self, members: Sequence[Candidate], scores: Mapping[str, Score]) -> None:
        """The fitness flatters those that it selected, so the fresh sample takes its place."""
        for name, score in scores.items():
            if score.error:
                raise Stalled(f"{name} cannot be scored on fresh texts: {score.error}.")
        self.scores["validation"] |= scores
        self._settle([replace(each, score=scores[each.id]) for each in members])

    def describe(self, member: Candidate) -> dict[str, Any]:
        samples = {split: scores[member.id].details for split, scores in self.scores.items() if member.id in scores}
        text, kept = member.genome["text"], [each for each in [*samples.values()][-1]["texts"] if each["values"]]
        return {
            "text": text,
            "template": Template(content=text, placeholders={"condition": self.spec.placeholder}),
            "conditions": {split: sample["conditions"] for split, sample in samples.items()},
            "texts": {c: [each["text"] for each in kept if each["condition"] == c] for c in self.spec.conditions},
            "quality": self.ratings.get(member.id),
        }

    def findings(self) -> dict[str, Any]:
        spec, context = self.spec, self.context
        return {
            "rows": {split: len(spec.conditions) * texts_of(spec, split) for split in SPLITS},
            "decoding": decoding(spec.model, context.gateway, text_tokens(spec), temperature=spec.model.temperature),
            "classifiers": context.journal.fact("classifiers", {}),
            "layer2": self.state or [],
        }

    def _settle(self, finalists: Sequence[Candidate]) -> None:
        self.front = ranked_by(pareto.front(finalists, self.objectives))
        self.start = ranked_by([each for each in finalists if each.operator == GIVEN])[0]
