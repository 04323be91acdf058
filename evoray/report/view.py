"""One view of a result, which supplies the words and figures for the terminal, the page and exports."""

import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from evoray.data.dataset import Sets
from evoray.search.candidates import Genome
from evoray.storage.result import Member, Result


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[Member], str]


@dataclass(frozen=True)
class Unit:
    """How the values of a metric are shown."""

    title: str
    form: Callable[[float], str]
    scale: float = 1

    def show(self, value: float | None) -> str:
        return "-" if value is None else self.form(self.scale * value)


class View:
    """The default view, which shows any genome as JSON. A method overrides what it can describe better."""

    kind_of_member = "genome"
    kind_of_row: str | None = None
    """What a challenger is confirmed on, if that is not the rows of a table."""
    source_of_fitness = "the problem"
    number_format = ".6g"
    change_format = ".3f"

    def __init__(self, result: Result) -> None:
        self.result, self.names = result, [objective.name for objective in result.objectives]

    def unit(self, name: str) -> Unit:
        """The title of a user's function leaves out its module."""
        return Unit(name.rpartition(":")[2], lambda value: format(value, self.number_format))

    def change(self, mean: float, low: float | None, high: float | None, confidence: float = 0.95) -> str:
        form = f"+{self.change_format}"
        return f"{mean:{form}} ({100 * confidence:.4g}% interval {low:{form}} to {high:{form}})"

    def column(self, name: str, field: str, subtitle: str = "") -> Column:
        """The column of one value, from a member's `objectives`, `train`, `validation` or `test`."""
        heading = f"{self.unit(name).title}\n{subtitle}".strip()
        return Column(heading, lambda member: self.unit(name).show(getattr(member, field).get(name)))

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
        return ", ".join(
            f"{self.unit(name).title} {self.unit(name).show(value)}"
            for name, value in best_of_each(self.result).items()
        )

    def claim(self, member: str, rival: str) -> str:
        """Why a member challenged its rival."""
        return f"{member} led {rival} on validation"

    def reason(self) -> str | None:
        """Why the best member is recommended, where no challenge decides that."""
        return None

    def notes(self) -> list[str]:
        """What the method adds to the verdict."""
        return []

    def hints(self) -> list[str]:
        """Lines for the terminal only. The page shows the same in more detail."""
        return []


def best_of_each(result: Result) -> dict[str, float]:
    """The best value of each objective on the front."""
    front = [member.objectives for member in result.front]
    return {each.name: min(front, key=each.cost)[each.name] for each in result.objectives if front}


def members_of(result: Result) -> list[tuple[str, Member]]:
    """The start, the front and the baselines, each once, under their labels in a table."""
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


def table_of(view: View, members: list[tuple[str, Member]]) -> list[list[str]]:
    """The headings, and then a row for each member."""
    columns = [*view.columns(), Column(view.kind_of_member, view.text)]
    rows = ([label, *(column.cell(member) for column in columns)] for label, member in members)
    return [["", *(column.heading for column in columns)], *rows]
