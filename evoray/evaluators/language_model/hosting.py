"""What an actor hosts for a language model: it answers rows as any individual, and takes a child's steps."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np
import torch
from numpy.random import default_rng
from numpy.typing import NDArray
from torch import Tensor

from evoray.backends.chat import Reply, Request
from evoray.data.dataset import Row
from evoray.evaluators.language_model.spec import AdapterTask
from evoray.evaluators.language_model.task import Task
from evoray.evaluators.prompt.likelihoods import likeliest
from evoray.evaluators.prompt.prompter import Prompter
from evoray.models.tokens import Prompt, Tokens, share_prefix
from evoray.models.training import Losses
from evoray.prompts.genome import ChatPrompt
from evoray.weights import adam, answer_losses, operators
from evoray.weights.es.choices import Choices
from evoray.weights.es.utilities import SAMPLE, needs_sample, utilities
from evoray.weights.es.walk import Walk
from evoray.weights.genome import Layer, Weights
from evoray.weights.judging import Judge
from evoray.weights.language_model import EvolvingModel
from evoray.weights.merging import Merged
from evoray.weights.problem import ES_BETA, CheckpointSet, Plan, shares_of
from evoray.weights.rows import Index, shuffled

RATE_A_WEIGHT = 0.03
"""An adapter's usual learning rate, as a share of the root mean square of the weights that it changes."""


@dataclass(frozen=True)
class Replies:
    """What the driver has to grade: a reply for each of these rows of a data set."""

    name: str
    rows: Sequence[Row]
    replies: Sequence[Reply]


Steps = Generator[Replies | None, Sequence[float], None]
"""It pauses with the replies of a step's passes, and goes on with each row's lead over its mirror."""


class LanguageModelHost:
    def __init__(self, spec: AdapterTask, tasks: Mapping[str, Task], layout: CheckpointSet) -> None:
        self.spec, self.tasks = spec, tasks
        name, trains = str(spec.model.name), spec.strategy == "adam"
        self.model = EvolvingModel(name, spec.precision, spec.fast_paths, layout.evolving, layout.rank, trains)
        self._room = answer_losses.prepare(self.model.model) if trains else 0
        self.prompters = {name: Prompter(task.spec, task.data, task.has_logits) for name, task in tasks.items()}
        self._paused: Steps | None = None

    def answer(
        self, weights: Weights | Merged, rows: Mapping[str, Sequence[Row]], prompt: ChatPrompt | None = None
    ) -> tuple[list[Replies], float]:
        """An individual's replies to some rows of each set, and its drift."""
        self.model.become(weights)
        drift = self.model.drift() if self.model.adapters else 0
        found = []
        for name, own in rows.items():
            task, prompter = self.tasks[name], self.prompters[name]
            replies = prompter.answer(self.model, prompt or task.prompt, own, prompter.max_tokens, task.words)
            found.append(Replies(name, own, [likeliest(each, task.bias) for each in replies]))
        return found, drift

    def make(self, plan: Plan, parents: Sequence[Weights], leads: Sequence[Sequence[float]]) -> tuple[object, ...]:
        """Go on to the next step whose replies need grading, or to the end, where it gives the child's layers.

        Steps that have broken off, as when memory ran out, are taken again with the `leads` that they had.
        """
        steps, self._paused = self._paused, None
        with torch.no_grad():
            if steps and leads:
                question = steps.send(leads[-1])
            else:
                question = next(steps := self._steps(plan, parents))
                for each in leads:
                    question = steps.send(each)
        self._paused = steps if question else None
        layers: list[Layer | None] = [None] * len(self.model.genes.layers) if question else [*self.model.genes.read()]
        return question, *layers

    def _steps(self, plan: Plan, parents: Sequence[Weights]) -> Steps:
        if plan.groups or plan.soup:
            operators.average(self.model.genes, parents)
        elif plan.round:
            self._descend(plan, parents)
        else:
            yield from self._walk(plan, parents)
        yield None

    def _descend(self, plan: Plan, parents: Sequence[Weights]) -> None:
        """All lines begin with the same first factors, so that their factors can be mixed like any other tensors."""
        model, spec, rng = self.model, self.spec, default_rng(plan.seed)
        operators.cross(model.genes, parents[0], parents[1], operators.uniform_beta(ES_BETA, "layer", rng))
        model.genes.recall(parents[0])
        model.draw_inputs(default_rng(spec.seed))
        losses, rate = self._losses(plan), spec.training.learning_rate or RATE_A_WEIGHT * model.usual_weight()
        with torch.enable_grad():
            adam.take_steps(model.genes, losses, spec.adam_steps, plan, rate, spec.training.weight_decay, rng)

    def _losses(self, plan: Plan) -> Iterator[Losses]:
        """Batches without end, each with as many rows of every set that the plan weights."""
        shares = {name: share for name, share in shares_of(plan.aim, self.tasks).items() if share}
        worth = {name: self._label_worth(name, plan) for name in shares}
        size, order = max(1, self.spec.training.batch_size // len(shares)), adam.row_order(self.spec.seed, plan)

        def losses(batches: Sequence[Index]) -> Losses:
            for name, places in zip(shares, batches, strict=True):
                examples, offsets = self._examples(name, places.tolist(), worth[name]), self._offsets(name)
                parts = answer_losses.answer_losses(self.model, examples, offsets, self._room)
                yield from (shares[name] * each for each in parts)

        rows = [shuffled(len(self.tasks[name].data.splits["train"]), size, order) for name in shares]
        return map(losses, zip(*rows, strict=True))

    def _label_worth(self, name: str, plan: Plan) -> dict[str, float]:
        """How much a right answer is worth to the plan's weighting, for each true label, where they differ in that."""
        task = self.tasks[name]
        if not (task.is_smooth and needs_sample(Judge(task.data.labels, task.metrics, {}))):
            return {}
        self.model.forget_prefixes()
        return dict(zip(task.data.labels, self._label_scoring(name, plan)[2].diag().tolist(), strict=True))

    def _examples(self, name: str, places: list[int], worth: Mapping[str, float]) -> list[answer_losses.Example]:
        task, longest = self.tasks[name], self.prompters[name].max_tokens
        words, targets = task.words, [task.data.splits["train"][place][task.data.target] for place in places]
        answers = [self.model.codec.answer(words.get(target, target)) for target in targets]
        if task.spec.scoring != "labels":
            answers = [each[:longest] for each in answers]
        rows = zip(self._prompts(name, places), answers, targets, strict=True)
        return [answer_losses.Example(prompt.tokens, answer, worth.get(target, 1)) for prompt, answer, target in rows]

    def _offsets(self, name: str) -> dict[int, float]:
        """The prompt's offsets by each label's first token, so that the adapter learns only what they leave."""
        task, by_token = self.tasks[name], defaultdict[int, list[float]](list)
        for label, offset in task.bias.items():
            by_token[self.model.codec.answer(task.words[label])[0]].append(offset)
        return {token: fmean(offsets) for token, offsets in by_token.items()}

    def _walk(self, plan: Plan, parents: Sequence[Weights]) -> Steps:
        model, rng, settings = self.model, default_rng(plan.seed), self.spec.es
        model.cross(parents[0], parents[1], rng.uniform(*ES_BETA, len(parents[0])).tolist())
        walk = Walk(model.sites, model.genes.memory, plan.rate, rng)
        smooth = {name: self._label_scoring(name, plan) for name, task in self.tasks.items() if task.is_smooth}
        sizes = {n: (len(t.data.splits["train"]), settings.rows_for(n not in smooth)) for n, t in self.tasks.items()}
        written = [name for name, task in self.tasks.items() if task.spec.scoring != "labels"]
        for name in written:
            self._gauge(walk, name, min(sizes[name]))
        for name, places in islice(walk.batches(sizes, plan.aim), settings.steps):
            if name in smooth:
                self._smooth_step(walk, name, places.tolist(), *smooth[name])
            else:
                yield from (self._written_step if name in written else self._graded_step)(walk, name, places.tolist())

    def _smooth_step(
        self, walk: Walk, name: str, places: list[int], beginnings: list[Tokens], endings: Tensor, worth: Tensor
    ) -> None:
        model, probe = self.model, walk.probe(name, len(places))
        with model.probed(probe, self._prompts(name, places)) as passes:
            logits = torch.tensor(model.likelihoods(passes, beginnings)) + endings
        own = worth[self._targets(name, places)]
        walk.follow_logits(name, probe, logits.to(model.model.device), own.to(model.model.device))

    def _graded_step(self, walk: Walk, name: str, places: list[int]) -> Steps:
        task, probe = self.tasks[name], walk.probe(name, len(places), graded=True)
        with self.model.probed(probe, self._prompts(name, places)) as passes:
            replies = self.prompters[name].chosen(self.model, passes, task.words)
        leads = yield Replies(name, 2 * self._rows(name, places), [likeliest(each, task.bias) for each in replies])
        walk.follow_rewards(name, probe, self.model.first_logits(), torch.tensor(leads))

    def _written_step(self, walk: Walk, name: str, places: list[int]) -> Steps:
        model, length = self.model, self.prompters[name].max_tokens
        choices = Choices(model.sites[-1], model.unembedding, len(places), length, walk.rng)
        with model.probed(choices, self._prompts(name, places)) as passes:
            replies = model.generate(passes, [Request((), length)] * len(passes))
        leads = yield Replies(name, 2 * self._rows(name, places), replies)
        walk.follow_choices(name, choices, torch.tensor(leads))

    def _gauge(self, walk: Walk, name: str, rows: int) -> None:
        """Find how far the last site moves the logits, from the first tokens of some replies."""
        probe = walk.probe(name, rows, site=self.model.sites[-1])
        with self.model.probed(probe, self._prompts(name, range(rows))) as passes:
            self.model.generate(passes, [Request((), 1)] * len(passes))
        walk.responses(name, probe, self.model.first_logits())

    def _label_scoring(self, name: str, plan: Plan) -> tuple[list[Tokens], Tensor, Tensor]:
        """The labels' first tokens that tell them apart, what the rest of each adds on average, and the utilities.

        Steps score only those first tokens, which takes a fraction of the time.
        """
        task, judge = self.tasks[name], Judge(self.tasks[name].data.labels, self.tasks[name].metrics, {})
        answers = list(map(self.model.codec.answer, task.words.values()))
        places = range(min(SAMPLE if needs_sample(judge) else SAMPLE // 8, len(task.data.splits["train"])))
        prompts, beginnings = self._prompts(name, places), distinct_beginnings(answers)
        whole, begun = (torch.tensor(self.model.likelihoods(prompts, each)) for each in (answers, beginnings))
        whole += torch.tensor([task.bias.get(label, 0.0) for label in task.data.labels])
        worth = utilities(judge, plan.aim, whole, self._targets(name, places)) if needs_sample(judge) else None
        return beginnings, (whole - begun).mean(dim=0), torch.eye(len(answers)) if worth is None else worth

    def _prompts(self, name: str, places: Sequence[int]) -> list[Prompt]:
        return share_prefix(self.prompters[name].prompts(self.tasks[name].prompt, self._rows(name, places))[0])

    def _rows(self, name: str, places: Sequence[int]) -> list[Row]:
        return [self.tasks[name].data.splits["train"][place] for place in places]

    def _targets(self, name: str, places: Sequence[int]) -> NDArray[np.int64]:
        data = self.tasks[name].data
        return np.array([data.labels.index(data.splits["train"][place][data.target]) for place in places])


def distinct_beginnings(answers: Sequence[Tokens]) -> list[Tokens]:
    """The shortest beginning of each answer that no other answer has."""
    counts = Counter(answer[:size] for answer in answers for size in range(1, len(answer) + 1))
    return [next((each[:size] for size in range(1, len(each)) if counts[each[:size]] == 1), each) for each in answers]
