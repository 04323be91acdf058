"""The front of an `auto` run: each member as its stages, and what a user has to know before deploying one."""

from dataclasses import replace

from evoray.data.dataset import Sets
from evoray.engine import Column, Unit
from evoray.evaluators.system.genome import share_of
from evoray.formatting import counted
from evoray.methods.common.prompt_view import PromptView
from evoray.prompts.genome import SYSTEM_PARTS
from evoray.search.candidates import Genome
from evoray.storage.result import Member, Result


class AutoView(PromptView):
    kind_of_member = "system"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        if self.names[0] != "agreement":
            self.source_of_fitness = "the train rows, out of fold"

    def unit(self, name: str) -> Unit:
        return Unit("calls a row", "{:.2f}".format) if name == "calls" else super().unit(name)

    def columns(self) -> list[Column]:
        metric, *others = self.names
        if self.result.best.train:
            picked = [self.column(metric, "train", "out of fold"), self.column(metric, "validation", "valid.")]
        else:
            picked = [self.column(metric, "validation", "valid.")]
        field = "test" if self.result.best.test else "objectives"
        costs = [self.column(name, field) for name in dict.fromkeys([*others, *["calls"][: field == "test"]])]
        costs = [replace(each, heading=each.heading.replace(" ", "\n", 1)) for each in costs]
        return [*picked, self.tested_column(), *costs, Column("local ms\na row", _milliseconds)]

    def text(self, member: Member) -> str:
        stages, is_cascade = member.stages or [], share_of(member.genome) not in (0, 1)
        shares = " → ".join(f"{each.name} ({each.answered:.0%})" for each in stages)
        lines = [
            ", ".join([shares if is_cascade else " + ".join(each.name for each in stages), *_additions(member.genome)])
        ]
        if share_of(member.genome) and self.result.baseline and member.text != self.result.baseline.text:
            lines.append(super().text(member) or "(no instruction)")
        return "\n".join(lines)

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        parts = ", ".join(f"{name}: {genome[name]}" for name in SYSTEM_PARTS if name in genome)
        return f"{parts}\n\n{super().genome_text(genome, sets) if share_of(genome) else ''}".strip()

    def claim(self, member: str, rival: str) -> str:
        if (default := self.result.baselines.get("default")) and default.id == member:
            return f"{member} is the default system, which no rows picked"
        return f"{member} led {rival} on the train rows"

    def reason(self) -> str | None:
        if not (promised := (self.result.best.system or {}).get("agreement")):
            return None
        best, rows = self.result.best, counted(self.result.rows["validation"], "row")
        if "student" not in best.genome:
            return f"{rows} could not certify that a student agrees with your prompt on {promised:.1%} of new rows."
        words = (
            f"With 95% confidence, it answers as your prompt does on at least {promised:.1%} of new rows like these. "
            f"That was certified on {rows} that fitted and chose nothing."
        )
        if not best.test:
            return words
        found = f"agrees on {best.test['agreement']:.1%}, and {1 - best.test['calls']:.0%} need no call."
        if (best.intervals or {}).get("agreement", (0, 1))[1] < promised:
            return f"The promise of {promised:.1%} does not hold on the test rows: it {found} Run `auto` on such rows."
        if self.result.evaluated:
            return f"On these rows it {found} Its promise of {promised:.1%} was certified on the run's own rows."
        return f"{words} On the test rows it {found}"

    def how_it_answers(self) -> list[str]:
        best, lines = self.result.best, []
        if "student" in best.genome or "readout" in best.genome:
            lines.append(f"{best.id} needs its fitted stages: `evoray export` writes them with a send.py.")
            if "student" in best.genome and (task := self.result.task) and (task["keep"] or task["frozen"]):
                lines.append("Its student does not read your prompt, so it follows only the rules that your rows show.")
        if holders := [each.id for each in self.result.front if "retrieved" in each.genome]:
            lines.append(
                f"An export of {' or '.join(holders)} has an index with your train rows, and sends some to the model."
            )
        return lines


def _additions(genome: Genome) -> list[str]:
    words = []
    if "retrieved" in genome:
        words.append(counted(genome["retrieved"], "retrieved example"))
    if "shortlist" in genome:
        words.append(f"a shortlist of {genome['shortlist']}")
    return words


def _milliseconds(member: Member) -> str:
    total = sum(each.reached * (each.milliseconds or 0) for each in member.stages or ())
    return f"{total:.1f}" if total else "-"
