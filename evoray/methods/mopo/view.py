"""The front of a MOPO run: each prompt's scores on its latest sample, with one of its texts."""

import textwrap

from evoray.engine import Column, Sets, View
from evoray.report.view import members_of
from evoray.search.candidates import Genome
from evoray.storage.result import Member

SAMPLE_CHARACTERS = 110


class MopoView(View):
    kind_of_member, kind_of_row, number_format = "prompt, and a text of it", "texts", ".3f"
    source_of_fitness = "the texts that the search judged"

    def columns(self) -> list[Column]:
        """The test sample's figures, or the fitness while there is none."""
        split = "test" if self.result.best.test else "train"
        names = dict.fromkeys((*self.names, "mean", *getattr(self.result.best, split)))
        return [self.column(name, split) for name in names]

    def text(self, member: Member) -> str:
        """The prompt and one of its texts. Neighbouring rows show texts of different conditions."""
        samples, place = _samples(member), [each for _, each in members_of(self.result)].index(member)
        return f"{member.text}\n> {samples[place % len(samples)] if samples else '(every text was filtered)'}"

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        return genome["text"]

    def best_values(self) -> str:
        return f"{super().best_values()}, mean {max((each.train or {})['mean'] for each in self.result.front):.3f}"

    def notes(self) -> list[str]:
        best, rows = self.result.best, self.result.rows
        if not best.test:
            return [f"Scores are the fitness, on the {rows['train']} texts that the search judged."]
        lines = [f"Scores are of {rows['test']} further texts each."]
        if "masked" in best.test:
            lines[0] += " `masked` is the classifiers' mean once the conditions' words are hidden."
        if "unnamed" in best.test:
            lines[0] += " `unnamed` is the share of texts that have none of the conditions' words."
        for name, member in {"start": self.result.baseline, best.id: best}.items():
            if member and member.quality is not None:
                ratings = ", ".join(f"{criterion} {value:.1f}" for criterion, value in member.quality.items())
                lines.append(f"Quality of {name}, model-rated from 1 to 5: {ratings or 'the judge gave no rating'}.")
        return lines

    def hints(self) -> list[str]:
        return [f"  {sample}" for sample in _samples(self.result.best)]


def _samples(member: Member) -> list[str]:
    """The first kept text of each condition."""
    firsts = {condition: texts[0] for condition, texts in (member.texts or {}).items() if texts}
    return [f"{name}: {textwrap.shorten(text, SAMPLE_CHARACTERS, placeholder=' ...')}" for name, text in firsts.items()]
