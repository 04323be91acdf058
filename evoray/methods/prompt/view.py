"""The front of a `prompt` run: what each member scores and costs, and how sure that is."""

from evoray.engine import Column
from evoray.formatting import dollars, number, tally
from evoray.methods.instructions import SCORING, InstructionView
from evoray.methods.prompt.task import COSTS
from evoray.storage.result import Member


class PromptView(InstructionView):
    @property
    def price(self) -> str | None:
        """The first objective that is a cost."""
        return next((name for name in self.names if name in COSTS), None)

    def title(self, name: str) -> str:
        if name != "cost" or not self.result.scoring:
            return super().title(name)
        return "cost of 1,000 rows" if self.result.unit == "usd" else "tokens a row"

    def value(self, name: str, value: float | None) -> str:
        if value is None or name not in COSTS:
            return number(name, value)
        if name == "cost" and self.result.unit == "usd":
            return dollars(1000 * value)
        return f"{value:.1f}" if value >= 1 else f"{value:.3g}"

    def columns(self) -> list[Column]:
        metric, *others = self.names
        tested = Column(f"{self.title(metric)} on test\n(95% interval)", self._with_interval)
        columns = [self.column(metric, "validation", "valid."), tested, *(self.column(n, "validation") for n in others)]
        return columns + [Column("cost of\na point", self._cost_of_a_point)] * bool(self.price)

    def notes(self) -> list[str]:
        best, start, price, lines = self.result.best, self.result.baseline, self.price, []
        if price and start and best.test and start.test.get(price) and best.id != start.id:
            lines.append(f"Its {price} is {best.test[price] / start.test[price]:.0%} of the start's.")
        lines.append(SCORING[self.result.scoring])
        if price and len(self.result.front) > 1:
            lines[-1] += " The cost of a point is what 0.01 more costs over the next cheaper member, on validation."
        if best.unmatched:
            shown = tally({repr(answer): count for answer, count in best.unmatched.items()})
            lines.append(f"Its commonest answers that matched nothing: {shown}.")
        return lines

    def _with_interval(self, member: Member) -> str:
        bounds = (member.intervals or {}).get(metric := self.names[0])
        return number(metric, member.test.get(metric)) + (f" ({bounds[0]:.2f}-{bounds[1]:.2f})" if bounds else "")

    def _cost_of_a_point(self, member: Member) -> str:
        own, metric, price = member.validation, self.names[0], str(self.price)
        others = (each.validation for each in self.result.front)
        if not (below := [each for each in others if each[price] < own[price] and each[metric] < own[metric]]):
            return ""
        cheaper = max(below, key=lambda values: values[price])
        return self.value(price, (own[price] - cheaper[price]) / (100 * (own[metric] - cheaper[metric])))
