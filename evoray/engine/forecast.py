"""What a run is likely to spend: estimated before its first call, and from what it has spent while it goes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from evoray.backends.meter import least_minutes
from evoray.engine.archive import Archive
from evoray.engine.finals import MOVES
from evoray.errors import BudgetTooSmall
from evoray.formatting import dollars
from evoray.search.budget import UNITS, Budget, Spend
from evoray.search.candidates import Candidate
from evoray.search.loop import ATTEMPTS
from evoray.search.racing import presumed
from evoray.spec.common import Spec
from evoray.spec.language_model import Model

MARGIN = Spend(calls=1.03, tokens=1.15, usd=1.15, minutes=1.3)
"""The factors on what the final test is expected to take: calls may be repeated, and rows be longer and slower."""
USUAL_FRONT = 6
FEWEST_RACED = 3
"""The children of the smallest generation that is worth a race."""
CHILD_GROWTH = 1.5
"""How many times the tokens of the costliest member a child is assumed to need."""


@dataclass(frozen=True)
class Workload:
    """What a method scores. A row is whatever it scores at a time, such as a row of a table or a generated text."""

    founders: int
    offspring: int
    fitness_rows: int = 1
    """The most rows that one child is scored on."""
    test_rows: int = 0
    """The rows of one member's test."""
    final_rows: int = 0
    """All other rows that are scored after the search, such as those of the confirmation."""
    row: Spend = field(default_factory=Spend)
    """The estimated calls, tokens and dollars for scoring one row with the start, as a mean over its models."""
    row_by_model: Sequence[Spend] = ()
    """The same for each model, where a candidate has a choice."""
    operator_call: Spend = field(default_factory=Spend)
    """The estimated tokens and dollars for one call to the operator."""
    growth: float = 1
    """How many times the start's tokens a later member may need."""
    raced_rows: int | None = None
    """The fewest rows that a child is scored on, where the method can make do with a smaller generation."""
    usual_rows: float | None = None
    """The most rows that its children are scored on as an average, where most of them leave a race early."""
    newcomers: int = 2
    """How many members with calls of their own a generation may add to the front."""
    lesson_rows: int = 0
    """How many of a child's rows are lessons, on which something is fitted."""
    needs_a_generation: bool = True
    """Without one, a budget is enough if it covers the founders and the test."""

    def row_range(self) -> tuple[Spend, Spend]:
        """What a row costs on the cheapest model, and on the most expensive one."""
        rows = sorted(self.row_by_model or [self.row], key=lambda each: (each.usd, each.tokens))
        return rows[0], _most(rows)


def estimate_in_words(work: Workload, spec: Spec) -> str:
    """The range of what a run will spend. It raises if the budget is too small for one generation and the test."""
    raced, breeds = work.raced_rows or work.usual_rows or work.fitness_rows, bool(spec.last_generation)
    cheapest, costliest = work.row_range()
    grown = replace(costliest * work.growth, calls=costliest.calls)
    start = work.row * (work.fitness_rows * work.founders + 2 * work.test_rows)
    child = work.row * raced + work.operator_call * 0.5
    slow = (grown * (work.usual_rows or work.fitness_rows) + work.operator_call * 2) * work.offspring
    ending = work.final_rows + work.fitness_rows - raced + (1 if work.raced_rows else 2) * work.test_rows
    fewest = min(FEWEST_RACED, work.offspring) if work.raced_rows else work.offspring
    least = start + child * fewest + work.row * ending if breeds and work.needs_a_generation else start
    if not work.needs_a_generation:
        least += work.row * work.final_rows
    least += Spend(minutes=least_minutes(_task_model(spec), least))
    for unit, cap in spec.caps().items():
        if (needed := getattr(least, unit)) > cap:
            amount = dollars(needed) if unit == "usd" else f"{math.ceil(needed):,} {unit}"
            name = f"The default {_cap(unit, cap)}" if unit in spec.ceiling() else _cap(unit, cap)
            raise BudgetTooSmall(
                f"{name} is too small: the start, one generation and the final test need about {amount}.\n"
                "Raise it, or lower population or the rows that are scored (data.limit)."
            )
    if spec.last_generation == math.inf:
        return f"The search goes on until it has used {_caps(spec)}. With generations=N, it stops after N."
    high = start + slow * spec.generations
    if breeds:
        high += grown * (work.final_rows + USUAL_FRONT * work.test_rows)
    low = start + (cheapest * raced + work.operator_call * 0.5) * work.offspring * spec.generations
    return spending_in_words(low, high, spec)


def spending_in_words(low: Spend, high: Spend, spec: Spec) -> str:
    def span(unit: str, form: Callable[[float], str] = "{:,.0f}".format) -> str:
        return f"{'about' if low == high else f'{form(getattr(low, unit))} to'} {form(getattr(high, unit))}"

    words, caps = f"Estimate: {span('calls')} calls, and {span('tokens')} tokens", spec.budget.given()
    words += f", for {span('usd', dollars)}." if high.usd else "."
    if caps:
        return f"{words} The run keeps within {_caps(spec)}."
    if not spec.ceiling() and any(model.base_url for model in spec.roles().values()):
        return f"{words} There is no cap: budget.calls, .tokens, .usd or .minutes sets one."
    return words


def ceiling_in_words(spec: Spec) -> str:
    caps = " and ".join(_cap(*pair) for pair in spec.ceiling().items())
    return f"Default cap: {caps}. A `budget` of your own in dollars, tokens or calls replaces it, also in `resume`."


def _caps(spec: Spec) -> str:
    return ", ".join(_cap(*pair) for pair in spec.budget.given().items())


def _cap(unit: str, cap: float) -> str:
    return f"budget.{unit}={cap:.12g}"


def _task_model(spec: Spec) -> Model | None:
    return next(iter(spec.task_models().values()), None)


def _most(spends: Sequence[Spend]) -> Spend:
    """The most of each unit, since the member with the most tokens need not use the most expensive model."""
    return Spend(*(max((getattr(each, unit) for each in spends), default=0) for unit in UNITS))


def _timed(row: Spend, average: Spend) -> Spend:
    """A row that costs nothing shares another member's replies, and takes no time either."""
    return row if row == Spend() else replace(row, minutes=row.minutes or average.minutes)


def _with_margin(spend: Spend) -> Spend:
    return Spend(*(getattr(spend, unit) * getattr(MARGIN, unit) for unit in UNITS))


class Forecast:
    """What the rest of a run will take, going by what it has spent beyond the `start_up` of its services."""

    def __init__(self, work: Workload, archive: Archive, budget: Budget, start_up: Spend) -> None:
        self.work, self.archive, self.budget, self.start_up = work, archive, budget, start_up
        self.has_postponed_scores = False
        """A race sets this when it leaves promising members without a full score, to save the budget."""
        self.is_closing = False
        """The engine then sets this for one last generation, which has no children and only scores those members."""

    def test(self, members: Sequence[Candidate], more_rows: int = 0) -> Spend:
        """The budget to reserve for testing the members, and for `more_rows` with the costliest reported member."""
        earlier, model = self.archive.context.earlier, _task_model(self.archive.context.spec)
        paid = set[str]()
        if earlier and not self.archive.context.journal.fact(MOVES):
            paid = {each.id for each in (*earlier.front, earlier.baseline) if each and each.test}
        due = sum(self._rows([each for each in members if each.id not in paid]), Spend()) * self.work.test_rows
        due += self._costliest_row() * more_rows
        if due == Spend():
            return due
        room = _with_margin(due)
        # The search may have used up the tokens of the minute in which the test begins.
        limit = (model and model.tokens_per_minute) or math.inf
        used = Spend(tokens=2 * limit if self.budget.spent.tokens + room.tokens > limit else 0)
        room = replace(room, minutes=max(room.minutes, least_minutes(model, room + used)))
        return room + replace(self.budget.largest, calls=0)

    def ending(self) -> Spend:
        """The budget to reserve for all that follows the search, if the front grows by its `newcomers`."""
        costliest, start = self._costliest_row(), self._rows(list(filter(None, [self.archive.start])))
        # The start takes part in each confirmation, and may cost more than any child.
        extra = _with_margin(_most([costliest, *start]) - costliest) * (self.work.final_rows / 2)
        return (
            self.test(self.archive.to_score("test"), self.work.final_rows + self.work.newcomers * self.work.test_rows)
            + extra
        )

    def reserves_for(self, finalists: Sequence[Candidate]) -> bool:
        """Whether these members, at their own costs, can be scored in full, confirmed and tested.

        If so, the budget keeps room for exactly that, in place of what it kept for two unknown members.
        """
        known, costs = self.archive.to_score("test"), self._rows(finalists)
        due = self.test([*known, *finalists]) + self._confirmation_row([*known, *finalists]) * self.work.final_rows
        scoring = (row * (self.work.fitness_rows - each.score.rows) for row, each in zip(costs, finalists, strict=True))
        before, needed = self.budget.kept, sum(scoring, Spend())
        self.budget.keep(replace(due, minutes=before.minutes))
        if self.budget.lacks(needed):
            self.budget.keep(before)
            return False
        return True

    def spare_rows(self) -> int:
        """How many rows the caps have room for beyond all that is still due.

        Time is too uncertain to be shared out. Where it is short, the number is negative.
        """
        row = self._confirmation_row(challenger := self.archive.contest().challengers[:1])
        if "minutes" in self.budget.caps:
            left = self.budget.left("minutes") - self.test([*filter(None, [self.archive.start]), *challenger]).minutes
            return min(0, int(left / max(row.minutes, 1e-9)) - self.work.final_rows)
        due = self.test(self.archive.to_score("test")) + row * self.work.final_rows
        rows = [(self.budget.left(u) - getattr(due, u)) / getattr(row, u) for u in self.budget.caps if getattr(row, u)]
        return max(0, int(min(rows, default=0)))

    def room(self) -> dict[str, float]:
        """For each cap, how many more children it has room for if none loses a race."""
        row, usual = self._costliest_row(), self._average("candidates")
        longer = replace(row, tokens=row.tokens * CHILD_GROWTH, usd=row.usd * CHILD_GROWTH)
        # Where most children are dropped early, their average says little of one that is scored in full.
        whole = longer * self.work.fitness_rows + self.work.operator_call * ATTEMPTS if self.work.raced_rows else usual
        return {u: self.budget.left(u) / max(getattr(whole, u), getattr(usual, u), 1e-12) for u in self.budget.caps}

    def children(self) -> float:
        """How many more children all caps have room for."""
        return min(self.room().values(), default=math.inf)

    def children_at(self, generation: int) -> float:
        """That number as it was when this generation began. It is recorded, so that a resume repeats its choices."""
        record, occasion = self.budget.record, [generation, dict(self.budget.caps)]
        if not self.budget.caps:
            return math.inf
        if record.fact("room", [None])[0] != occasion:
            record.set_fact("room", [occasion, self.children()])
        return record.fact("room")[1]

    def average_row(self) -> Spend:
        """All that has been spent so far, for each row that has been scored."""
        return self._average("rows_scored")

    def _costliest_row(self) -> Spend:
        """Members that have only predicted values may yet be reported, so the budget keeps room at their cost too."""
        archive, leaders = self.archive, []
        if own := archive.child_cost():
            return _timed(own, self.average_row())
        if any(each.score.dropped for each in archive.population):
            leaders = archive.non_dominated([presumed(each) for each in archive.population])
        return _most(self._rows([*archive.reported, *(each for each in leaders if "forecast" in each.score.details)]))

    def _confirmation_row(self, challengers: Sequence[Candidate]) -> Spend:
        """The mean cost of a row for the start and for the costliest of it and these challengers, with its margin."""
        start = list(filter(None, [self.archive.start]))
        return _with_margin((_most(self._rows(start)) + _most(self._rows([*start, *challengers]))) * 0.5)

    def _rows(self, members: Sequence[Candidate]) -> list[Spend]:
        """What scoring one row takes with each member."""
        average, costs = self.average_row(), map(self.archive.row_cost, members)
        return [average if own is None else _timed(own, average) for own in costs]

    def _average(self, over: str) -> Spend:
        usage = self.archive.context.journal.usage()
        return (self.budget.spent - self.start_up) * (1 / (usage[over] or usage["candidates"] or 1))
