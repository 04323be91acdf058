"""One view of a result, from which the terminal, the page and an export all take their words and figures."""

import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from evoray.data.dataset import Sets
from evoray.report.verdict import decision
from evoray.search.interfaces import Genome
from evoray.storage.result import Member, Result


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[Member], str]


class View:
    """It shows any genome as JSON. A method overrides what it has better words for."""

    kind_of_member = "genome"
    kind_of_row: str | None = None
    """What a challenger is confirmed on, such as `rows`. None means that the best is recommended as it is."""
    source_of_fitness = "the problem"
    number_format = ".6g"

    def __init__(self, result: Result) -> None:
        self.result, self.names = result, [objective.name for objective in result.objectives]

    def title(self, name: str) -> str:
        """What an objective or metric is called. The user's own function loses its module."""
        return name.rpartition(":")[2]

    def value(self, name: str, value: float | None) -> str:
        return "-" if value is None else format(value, self.number_format)

    def scale(self, name: str) -> float:
        """The factor from an objective's value to the unit in which it is shown."""
        return 1

    def column(self, name: str, field: str, subtitle: str = "") -> Column:
        """The column of one value, from a member's `objectives`, `train`, `validation` or `test`."""
        heading = f"{self.title(name)}\n{subtitle}".strip()
        return Column(heading, lambda member: self.value(name, getattr(member, field).get(name)))

    def columns(self) -> list[Column]:
        tested = [self.column(name, "test", "test") for name in self.result.best.test]
        return [*(self.column(name, "objectives") for name in self.names), *tested]

    def text(self, member: Member) -> str:
        """The last cell of a member's row."""
        return textwrap.shorten(json.dumps(member.genome, ensure_ascii=False), 200, placeholder=" ...")

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        """Any candidate's whole text, which the page compares with its parent's."""
        return json.dumps(genome, ensure_ascii=False)

    def best_values(self) -> str:
        """The best value of each objective on the front, for a line of progress."""
        return ", ".join(f"{self.title(name)} {self.value(name, value)}" for name, value in self.bests().items())

    def bests(self) -> dict[str, float]:
        front = [member.objectives for member in self.result.front]
        return {each.name: min(front, key=each.cost)[each.name] for each in self.result.objectives if front}

    def notes(self) -> list[str]:
        """What the method adds to the verdict."""
        return []

    def hints(self) -> list[str]:
        """Lines for the terminal alone, of which the page has a fuller form."""
        return []

    def members(self) -> list[tuple[str, Member]]:
        """The start, the front and the baselines, each once, under their labels in a table."""
        result = self.result
        if not (result.baseline and result.front):
            return []
        calibrated = [pair for pair in result.baselines.items() if pair[0] == "calibrated"]
        front = [(each.id, each) for each in result.front]
        rows: dict[str, tuple[str, Member]] = {}
        for label, member in [("start", result.baseline), *calibrated, *front, *result.baselines.items()]:
            if member.id == result.recommended:
                label = f"* {member.id}" if label == member.id else f"* {member.id} = {label}"
            rows.setdefault(member.id, (label, member))
        return list(rows.values())

    def table(self, members: list[tuple[str, Member]]) -> list[list[str]]:
        """The headings, and then a row for each member."""
        columns = [*self.columns(), Column(self.kind_of_member, self.text)]
        rows = ([label, *(column.cell(member) for column in columns)] for label, member in members)
        return [["", *(column.heading for column in columns)], *rows]

    def verdict(self, lead_in: str = "Recommended") -> list[str]:
        if self.kind_of_row:
            return [*decision(self.result, lead_in, self.kind_of_row), *self.notes()]
        return [f"{lead_in}: {self.result.best.id}, the best in {self.names[0]}.", *self.notes()]

    def verdict_on(self, member: Member) -> str:
        """The run's verdict, as an export of one of its members repeats it."""
        lines = []
        if member.id != self.result.recommended:
            lines.append(f"This is {member.id}, which is not the recommended member.")
        if not self.result.has_ended:
            lines.append(f"The run is {self.result.status}, and has not ended.")
        return "\n".join([*lines, *self.verdict(), ""])
