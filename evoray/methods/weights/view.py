"""The front of a search for weights: each member's scores on every split, and its founders' shares."""

from evoray.data.dataset import SPLITS, Sets
from evoray.engine import Column, View
from evoray.search.interfaces import Genome
from evoray.storage.result import Member, Result

SPREAD = "{} {best:.3f} (mean {mean:.3f} ± {deviation:.3f})"


class WeightView(View):
    kind_of_member, kind_of_row, number_format = "ancestry", "rows", ".3f"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        has_train = any("train" in each for each in result.history or ())
        self.source_of_fitness = f"the {'train' if has_train else 'validation'} rows"

    def columns(self) -> list[Column]:
        """With several objectives there is no room for the train scores."""
        splits = SPLITS if len(self.names) == 1 and self.result.best.train else SPLITS[1:]
        return [self.column(name, split, split.replace("ation", ".")) for name in self.names for split in splits]

    def text(self, member: Member) -> str:
        return ", ".join(f"{share:.0%} {group}" for group, share in (member.ancestry or {}).items() if share >= 0.005)

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        return ""

    def best_values(self) -> str:
        """The population's fitness, and then the front's best on validation."""
        if not (spreads := (self.result.history or [])[-1].get("train")):
            return f"on validation {super().best_values()}"
        fitness = (SPREAD.format(name, **s) for name, s in spreads.items())
        return f"{', '.join(fitness)}; on validation {super().best_values()}"

    def hints(self) -> list[str]:
        return ["`evoray export` writes a member as an ordinary transformers model."]
