"""The front of a `prompt` or `auto` run: what each member scores and costs, and how sure that is."""

from evoray.engine import Column
from evoray.evaluators.prompt.resolving import COSTS
from evoray.formatting import counted, dollars, listed, number, tally
from evoray.methods.common.prompts import SCORING, InstructionView
from evoray.report.changes import sentence_changes, sentences_of
from evoray.report.view import Unit
from evoray.storage.result import Member


class PromptView(InstructionView):
    @property
    def price(self) -> str | None:
        """The first objective that is a cost."""
        return next((name for name in self.names if name in COSTS), None)

    def unit(self, name: str) -> Unit:
        if name not in COSTS:
            return super().unit(name)
        if name == "latency":
            return Unit("seconds a row", "{:.3g}".format)
        is_cost = name == "cost" and self.result.scoring
        if is_cost and self.result.unit == "usd":
            return Unit("cost of 1,000 rows", dollars, 1000)
        return Unit("tokens a row" if is_cost else name, lambda value: format(value, ".1f" if value >= 1 else ".3g"))

    def columns(self) -> list[Column]:
        metric, *others = self.names
        tested = self.tested_column()
        if not self.result.best.validation:
            return [tested, *(self.column(name, "test") for name in others)]
        columns = [self.column(metric, "validation", "valid."), tested, *(self.column(n, "validation") for n in others)]
        if self.result.best.task_model:
            columns.append(Column("model", lambda each: str(each.task_model).rpartition("/")[2]))
        if self.price:
            columns.append(Column("cost of\na point", self._cost_of_a_point))
        return columns

    def tested_column(self) -> Column:
        return Column(f"{self.unit(self.names[0]).title} on test\n(95% interval)", self._with_interval)

    def notes(self) -> list[str]:
        best, start, price, lines = self.result.best, self.result.baseline, self.price, []
        if price and start and best.test and start.test.get(price) not in (None, 0, best.test[price]):
            lines.append(f"Its {price} is {best.test[price] / start.test[price]:.0%} of the start's.")
        if start and best.id != start.id:
            lines += self._changes(best, start)
        lines += self._violations() + self.how_it_answers()
        if best.unmatched:
            shown = tally({repr(answer): count for answer, count in best.unmatched.items()})
            lines.append(f"Its commonest answers that matched nothing: {shown}.")
        return lines

    def how_it_answers(self) -> list[str]:
        best, lines = self.result.best, [SCORING[self.result.scoring]]
        if self.price and len(self.result.front) > 1 and best.validation:
            lines[-1] += " The cost of a point is what 0.01 more costs over the next cheaper member, on validation."
        if needs := [name for name, has in (("label words", best.label_words), ("offsets", best.label_bias)) if has]:
            lines.append(f"{best.id} needs its {' and '.join(needs)}, which `evoray export` writes with their rule.")
        return lines

    def text(self, member: Member) -> str:
        words = ", ".join(f"{word} for {label}" for label, word in (member.label_words or {}).items())
        return f"{super().text(member)}\n(scored words: {words})" if words else super().text(member)

    def _changes(self, best: Member, start: Member) -> list[str]:
        """What someone who approves the change has to know, though the metric may not show it."""
        lines = []
        if best.task_model != start.task_model:
            lines.append(f"Its model is {best.task_model}, and not {start.task_model}.")
        removed, _ = sentence_changes(str(start.text), str(best.text))
        if removed and len(sentences_of(str(start.text))) > 1:
            lines.append(f"It drops or rewords {counted(len(removed), 'sentence')} of the start: {listed(removed, 4)}.")
        if min(best.test.get("validity", 1), start.test.get("validity", 1)) < 1:
            shares = f"{best.test.get('validity', 0):.0%} of its test replies, and {start.test.get('validity', 0):.0%}"
            lines.append(f"A program can read {shares} of the start's as they are.")
        return lines

    def _violations(self) -> list[str]:
        """The constraints were met on validation, which does not promise that they are on other rows."""
        best = self.result.best
        if not (broken := self._broken_by(best)):
            return []
        others = [each.id for each in self.result.front if each.test and not self._broken_by(each)]
        instead = (
            f"The best on validation that meets them all there is {others[0]}." if others else "No member meets them."
        )
        return [f"On the test rows, {best.id} violates its constraints: {', '.join(broken)}. {instead}"]

    def _broken_by(self, member: Member) -> list[str]:
        broken = []
        for name, bounds in (self.result.constraints or {}).items():
            if (value := member.test.get(name)) is None:
                continue
            if value < bounds.get("min", value):
                broken.append(f"{name} {value:.4g} is below {bounds['min']:g}")
            if value > bounds.get("max", value):
                broken.append(f"{name} {value:.4g} is above {bounds['max']:g}")
        return broken

    def _with_interval(self, member: Member) -> str:
        bounds = (member.intervals or {}).get(metric := self.names[0])
        return number(metric, member.test.get(metric)) + (f" ({bounds[0]:.2f}-{bounds[1]:.2f})" if bounds else "")

    def _cost_of_a_point(self, member: Member) -> str:
        own, metric, price = member.validation, self.names[0], str(self.price)
        others = (each.validation for each in self.result.front)
        if not (below := [each for each in others if each[price] < own[price] and each[metric] < own[metric]]):
            return ""
        cheaper = max(below, key=lambda values: values[price])
        return self.unit(price).show((own[price] - cheaper[price]) / (100 * (own[metric] - cheaper[metric])))
