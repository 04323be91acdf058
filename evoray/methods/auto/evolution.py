"""The searches of an `auto` run: for the best system on labelled rows, or for the cheapest that keeps an agreement."""

import math

from evoray.engine import Context, Evolution, Forecast, Services, Stage
from evoray.evaluators.prompt.resolving import COSTS
from evoray.evaluators.prompt.start import check_starts
from evoray.evaluators.system.cascade import Systems
from evoray.evaluators.system.genome import changed, query_of
from evoray.evaluators.system.imitation import CERTIFIED, Imitation
from evoray.evaluators.system.queries import Queries
from evoray.evaluators.system.student import EPOCHS, TUNED_FOLDS
from evoray.methods.auto.archive import DEFAULT, AutoArchive
from evoray.methods.auto.operators import system_operators, within_a_system
from evoray.methods.auto.race import Race
from evoray.methods.auto.resolving import classifies, has_student
from evoray.methods.auto.spec import AutoSpec
from evoray.methods.auto.strategy import Systemic
from evoray.operators.text.catalog import LABEL_WORDS, WRITTEN, operators_of
from evoray.prompts.genome import model_of
from evoray.search.adaptive import Adaptive
from evoray.search.candidates import GIVEN, Candidate, Genome, Score, Stalled, digest
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal
from evoray.search.outcomes import Outcome, Unscorable

FOCUS = 0.8
TUNES = "the student is tuned"
TRAINING_PASS = 5
"""A training step takes about this many times as long as reading its rows."""
TUNING_MINUTES = 5
"""Tuning gains more than wording does, so it may take all of the search's time, or these minutes without a cap."""


class AutoEvolution(Evolution):
    def __init__(self, context: Context[AutoSpec], archive: AutoArchive, services: Services) -> None:
        self.spec, self.archive, self.services = context.spec, archive, services
        self.queries = Queries(context, archive.data, services)
        self.systems, self.scorer = Systems(self.queries), self.queries.scorer
        self.race, self.classifies = Race(self.spec, self.systems), classifies(self.spec, archive.data)
        self.has_student = has_student(self.spec, archive.data)
        super().__init__(context, self.scorer.evaluator(self.spec.starts()[0]))

    def strategy(self) -> Strategy:
        spec, archive = self.spec, self.archive
        operators = list(openers := system_operators(spec, archive.data, self.has_student))
        if ask := self.services.backends.get("operator"):
            wording = operators_of(spec, ask, self.scorer, lambda: archive.failed, lambda: False, _no_lead)
            operators += [within_a_system(each, self.queries.depths) for each in wording if each.name != LABEL_WORDS]
        # A cascade of a costly prompt may well meet a limit on a cost.
        limits = {name: bounds for name, bounds in archive.limits.items() if name not in COSTS}
        settings = spec.population, archive.state, self.race.offspring, limits, FOCUS, model_of
        return Systemic(
            self._founders(),
            operators,
            archive.objectives,
            *settings,
            race=self.race,
            archive=archive,
            openers=openers,
            students=self._students,
        )

    async def score(self, genome: Genome) -> Score:
        return await self.race.score(genome)

    async def score_on(self, member: Candidate, split: str) -> Score:
        if split == "train":
            return member.score
        name = "validation" if split == "confirmation" else split
        score = await self.systems.score(member.genome, name, member.score.details["system"])
        if name == "validation":
            self.archive.add_validation([member], {member.id: score})
        return score

    def is_written(self, child: Candidate) -> bool:
        return child.operator in WRITTEN

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        self.race.number, self.race.forecast = number, forecast
        self.systems.begin_generation()
        if not number:
            # Without a student or a readout, nothing can make up for answers that cannot be read.
            if not (self.classifies and self.queries.layers(self.spec.starts()[0])):
                await check_starts(self.spec, self._first_outcomes)
            await self.scorer.forms.learn(self.scorer.first_outcomes)

    def after_publish(self) -> None:
        """Only the states of prompts that may still breed are needed again."""
        queries = (query_of(each.genome) for each in (*self.archive.population, *self.archive.reported))
        self.queries.keep_states_of(queries)

    async def at_the_end(self, stage: Stage) -> None:
        if stage == "before confirmation":
            self.archive.set_aside_unaffordable()
        for member in self.archive.reported if stage == "after test" else ():
            if member.id not in self.archive.scores["validation"]:
                await self.score_on(member, "validation")

    def _founders(self) -> list[Proposal]:
        """The starts, on each model, and with a readout where the model has one."""
        spec, flag = self.spec, {"calibrated": True} if self.spec.calibrate else {}
        named: list[tuple[Genome, str]] = [(each, GIVEN) for each in spec.starts()]
        student = "frozen" if self.has_student else None
        for start in spec.starts():
            for query in [start | {"task_model": each.name} | flag for each in spec.models] or [start | flag]:
                last = max(self.queries.layers(query), default=None) if self.classifies else None
                system = changed(query, student=student, readout=last)
                is_first = len(named) == len(spec.starts()) and (student or last)
                named.append((system, DEFAULT if is_first else "other model" if query != start | flag else "blend"))
        proposals: dict[str, Proposal] = {}
        for genome, operator in named:
            proposals.setdefault(digest(genome), Proposal.of(genome, operator))
        return list(proposals.values())

    def _students(self) -> list[str]:
        if not self.has_student:
            return []
        is_due = self.race.number >= min(1, self.spec.last_generation)
        return ["frozen", "tuned"] if is_due and self._tunes() else ["frozen"]

    def _tunes(self) -> bool:
        """Decide once whether to tune the student, from the measured time of its encoder."""
        spec, student, journal = self.spec, self.queries.student, self.context.journal
        if not spec.encoder or spec.student.epochs is not None:
            return bool(spec.encoder and spec.student.epochs)
        if journal.fact(TUNES) is None:
            passes = TRAINING_PASS * EPOCHS * (TUNED_FOLDS - 1) * len(student.rows)
            minutes = passes * self.queries.store.seconds_a_row([student.vectors_name]) / 60
            left = self.context.gateway.budget.left("minutes")
            journal.set_fact(TUNES, minutes <= (left if left < math.inf else TUNING_MINUTES))
            if not journal.fact(TUNES):
                self.context.progress.say(
                    f"Note: tuning the student would take about {minutes:.1f} minutes. student.epochs=3 does it anyway."
                )
        return journal.fact(TUNES)

    async def _first_outcomes(self, genome: Genome) -> list[Outcome]:
        return await self.scorer.outcomes(genome, "lessons", self.queries.blocks("lessons")[:1])


class AgreementEvolution(Evolution):
    def __init__(self, context: Context[AutoSpec], archive: AutoArchive, services: Services) -> None:
        self.archive, self.start = archive, context.spec.starts()[0]
        self.imitation = Imitation(queries := Queries(context, archive.data, services))
        super().__init__(context, queries.scorer.evaluator(self.start))

    def strategy(self) -> Strategy:
        """There are only founders. The certified one comes first, so that it is the one that stays in a tie."""
        students = [("cascade", CERTIFIED), ("student", 0)]
        founders = [Proposal.of(changed(self.start, student="frozen", share=n), name) for name, n in students]
        return Adaptive([Proposal.of(self.start), *founders], [], self.archive.objectives, len(founders) + 1)

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        try:
            await self.imitation.check(self.start)
        except Unscorable as unscorable:
            raise Stalled(f"The starting point cannot be scored: {unscorable}.") from None

    async def score(self, genome: Genome) -> Score:
        try:
            settings = await self.imitation.fit(genome)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        return await self.imitation.score(genome, "validation", settings)

    async def score_on(self, member: Candidate, split: str) -> Score:
        return await self.imitation.score(member.genome, split, member.score.details["system"])


async def _no_lead(genome: Genome, wrong: object) -> float:
    """A race on the lessons needs no prediction of a child's lead."""
    return 0
