"""A prompt's objectives: its texts are sampled for each condition, filtered and judged."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from statistics import fmean

from evoray.backends.batching import batched
from evoray.backends.chat import Ask, Reply, Request, rough_tokens
from evoray.data.cells import without_thoughts
from evoray.errors import InputError, RunError
from evoray.evaluators.judge import QUALITY, rate, visible
from evoray.formatting import listed
from evoray.methods.mopo.fitness import Text, is_echo, masked, score_of
from evoray.methods.mopo.spec import MASKING, MopoSpec
from evoray.search import racing
from evoray.search.candidates import Genome, Score, digest
from evoray.search.trials import Trials
from evoray.spec.functions import tried

EMBEDDED_TOKENS, ENDPOINT_TOKENS = 40, 200
CLASSIFIED_TOGETHER = 256


def resolve(spec: MopoSpec) -> MopoSpec:
    """Write down what was left to be inferred."""
    inferred = {
        "instructions": [f"Write one sentence that conveys {spec.placeholder}."],
        "objectives": [*spec.classifiers, *spec.rubrics],
        "offspring": max(9, 2 * spec.population),
    }
    balanced = {
        name: each.model_copy(update={"balanced": each.balanced is not False})
        for name, each in spec.classifiers.items()
    }
    missing = {key: value for key, value in inferred.items() if not getattr(spec, key)}
    return spec.model_copy(update=missing | {"classifiers": balanced})


def rungs_of(spec: MopoSpec) -> list[int]:
    """The texts for each condition that a child has had after each rung. The last rung gives its fitness."""
    return [*racing.rungs(1, spec.texts * spec.racing), spec.texts]


def text_tokens(spec: MopoSpec) -> int:
    return spec.model.max_tokens or (EMBEDDED_TOKENS if spec.model.embedded else ENDPOINT_TOKENS)


def texts_of(spec: MopoSpec, split: str) -> int:
    """How many texts a sample has for each condition. Only two prompts are confirmed, so those can have more."""
    return {"train": spec.texts, "confirmation": 2 * spec.final_texts}.get(split, spec.final_texts)


def columns_for(spec: MopoSpec, name: str, labels: Sequence[str]) -> dict[str, list[int]]:
    """For each condition, the outputs of a classifier that stand for it. Further labels do no harm."""
    renamed = {label.casefold(): word for label, word in spec.classifiers[name].labels.items()}
    words = [renamed.get(label.strip().casefold(), label.strip()).casefold() for label in labels]
    columns = {each: [i for i, word in enumerate(words) if word == each.casefold()] for each in spec.conditions}
    if missing := [condition for condition in columns if not columns[condition]]:
        raise InputError(
            f"classifiers.{name} has no label for {listed(missing)}.\n"
            f"Its labels: {', '.join(labels)}.\nThe conditions: {', '.join(spec.conditions)}.\n"
            f"Map them with classifiers.{name}.labels={{LABEL: CONDITION}}, or give classifiers={{NAME: ...}} anew."
        )
    return columns


def functions_of(spec: MopoSpec) -> dict[str, Callable[..., float]]:
    trial = partial(_share, text="This is a trial.", condition=spec.conditions[0])
    expected = "a text and its condition to a number from 0 to 1"
    return {name: tried(name, trial, expected) for name in spec.objectives if ":" in name}


Classify = Callable[[list[tuple[str, str]]], Awaitable[list[dict[str, float]]]]
"""It gives each classifier's probability for pairs of a text and its condition."""


class MopoProblem:
    def __init__(self, spec: MopoSpec, asks: Mapping[str, Ask], classify: Classify, trials: Trials) -> None:
        self.spec, self.asks, self.trials, self.functions = spec, asks, trials, functions_of(spec)
        self.rubrics = {name: text for name, text in spec.rubrics.items() if name in spec.objectives}
        self.classify = batched(classify, CLASSIFIED_TOGETHER)
        self._calling = ThreadPoolExecutor(1)
        """The user's functions run in one thread, so they need not be thread-safe."""

    async def score(self, genome: Genome) -> Score:
        """A start gets its fitness at once, since the best of them is what all else is compared with."""
        is_raced = len(rungs_of(self.spec)) > 1 and genome["text"] not in self.spec.instructions
        return await (self.raced(genome, 1) if is_raced else self.sample(genome, "train"))

    async def sample(self, genome: Genome, split: str) -> Score:
        """Each split has a sample of its own, and that of `train` is the fitness."""

        async def compute() -> Score:
            return self._score(await self._texts(genome["text"], split, 0, texts_of(self.spec, split)), split)

        return await self.trials.once(genome, split, compute=compute)

    async def raced(self, genome: Genome, rungs: int) -> Score:
        """The score after so many rungs. Before the last one, its values are only a forecast."""

        async def compute(start: int, end: int) -> Score:
            texts = await self._texts(genome["text"], "train", start, end)
            unanswered = [place for place, text in enumerate(texts) if text.unanswered]
            return Score(rows=len(texts), details={"texts": list(map(asdict, texts))}, unanswered=unanswered)

        texts = []
        for span in pairwise([0, *rungs_of(self.spec)[:rungs]]):
            step = await self.trials.once(genome, "train", span, compute=partial(compute, *span))
            texts += [Text(**each) for each in step.details["texts"]]
        score, is_last = self._score(texts, "train"), rungs >= len(rungs_of(self.spec))
        if score.error and not is_last and any(text.unanswered for text in texts):
            # A condition's only text was lost by the server, which says nothing of the prompt.
            return await self.raced(genome, rungs + 1)
        if score.error or is_last:
            return score
        return Score(rows=score.rows, caveats=score.caveats, details={"forecast": score.values}, dropped=True)

    async def quality(self, test: Score) -> dict[str, float]:
        """The judge's mean rating for each criterion. The conditions take turns among a sample's texts."""
        texts = dict.fromkeys([each["text"] for each in test.details["texts"] if each["values"]][: self.spec.quality])
        asking = ([rate(self.asks["judge"], rubric, text) for text in texts] for rubric in QUALITY.values())
        ratings = await asyncio.gather(*(asyncio.gather(*each) for each in asking))
        given = ([rating for rating in each if isinstance(rating, int)] for each in ratings)
        return {name: fmean(each) for name, each in zip(QUALITY, given, strict=True) if each}

    def _score(self, texts: Sequence[Text], split: str) -> Score:
        names = [*self.spec.classifiers, *self.rubrics, *self.functions, *self._masking(split)]
        return score_of(texts, names, self.spec.objectives)

    def _masking(self, split: str) -> Sequence[str]:
        """The figures of `MASKING` that a split has: the objectives, and on test all if classifiers are optimised."""
        names = [name for name in MASKING if name not in (*self.spec.classifiers, *self.spec.rubrics)]
        if split == "test" and {*self.spec.classifiers, "masked"}.intersection(self.spec.objectives):
            return names
        return [name for name in names if name in self.spec.objectives]

    async def _texts(self, prompt: str, split: str, start: int, end: int) -> list[Text]:
        """The judged texts of a sample that have these places among each condition's."""
        spec = self.spec
        wanted, first = spec.conditions * (end - start), len(spec.conditions) * start
        filled = [prompt.replace(spec.placeholder, condition) for condition in wanted]
        limit = text_tokens(spec)
        # A call for each text, with a seed of its own, since some servers ignore `n`.
        seeds = (int(digest(spec.seed, split, prompt, first + place)[:7], 16) for place in range(len(filled)))
        # A text ends at its limit, unless the model has spent that on thoughts.
        has_text = None if spec.model.embedded else lambda text: rough_tokens(without_thoughts(text)) > limit / 4
        pairs = zip(filled, seeds, strict=True)
        requests = (Request((text,), limit, spec.model.temperature, seed, has_text) for text, seed in pairs)
        replies = map(visible, await asyncio.gather(*map(self.asks["model"], requests)))
        texts = [
            Text(condition, "", failures=[reply.failure], unanswered=reply.unanswered)
            if reply.failure
            else Text(condition, reply.text, is_echo(reply.text, asked, spec.bleu))
            for condition, asked, reply in zip(wanted, filled, replies, strict=True)
        ]
        return await asyncio.gather(*(self._judged(text, self._masking(split)) for text in texts))

    async def _judged(self, text: Text, masking: Sequence[str]) -> Text:
        if text.filtered or text.failures:
            return text
        spec, values, failures, unanswered = self.spec, dict[str, float | None](), [], False
        if spec.classifiers:
            values |= await self.classify((text.text, text.condition))
        globs = [glob for each in spec.conditions for glob in (each, *spec.masked_words.get(each, ()))]
        hidden = masked(text.text, globs) if masking else text.text
        if "masked" in masking:
            blind = await self.classify((hidden, text.condition))
            values["masked"] = fmean([blind[name] for name in blind if name in spec.objectives] or blind.values())
        if "unnamed" in masking:
            values["unnamed"] = float(hidden == text.text)
        for name, rubric in self.rubrics.items():
            rating = await rate(self.asks["judge"], rubric.replace(spec.placeholder, text.condition), text.text)
            if isinstance(rating, Reply):
                values[name], unanswered = None, unanswered or rating.unanswered
                failures.append(f"not rated for {name}: {rating.failure}")
            else:
                values[name] = (rating - 1) / 4
        for name, function in self.functions.items():
            try:
                values[name] = await asyncio.wrap_future(
                    self._calling.submit(_share, function, text.text, text.condition)
                )
            except Exception as error:
                raise RunError(f"{name} failed on {text.text!r} with {type(error).__name__}: {error}") from error
        return replace(text, values=values, failures=failures, unanswered=unanswered)


def _share(function: Callable[..., float], text: str, condition: str) -> float:
    if not 0 <= (value := float(function(text, condition))) <= 1:
        raise ValueError(f"it returned {value}")
    return value
