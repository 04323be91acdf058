"""What a run hands back. `result.json` is exactly this."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from evoray.search.interfaces import Objective

FORMAT = 1

Status = Literal["running", "finished", "stopped", "failed"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Member(Frozen):
    id: str
    text: str
    objectives: dict[str, float]
    """What the search judged it by."""
    validation: dict[str, float]
    """Every metric on the validation split."""
    test: dict[str, float]
    """Empty until the run has finished."""
    caveats: dict[str, dict[str, int]]
    """For each split, how many rows were not scored in the ordinary way, by reason."""
    generation: int
    operator: str
    parents: list[str]
    model: str | None = None
    """The folder of its fine-tuned model, within the run folder."""


class Usage(Frozen):
    calls: int
    tokens: int
    candidates: int
    rows_scored: int
    seconds: float


class Result(Frozen):
    format: int = FORMAT
    status: Status
    error: str | None = None
    generations: int
    """Those finished after the founders."""
    rows: dict[str, int]
    objectives: list[Objective]
    scoring: str
    finetune: str
    baseline: Member | None
    front: list[Member]
    recommended: str | None
    baselines: dict[str, Member]
    rejected: dict[str, int]
    """Operator replies that became no individual, and children that could not be scored, by reason."""
    usage: Usage

    @property
    def best(self) -> Member:
        """The recommended member."""
        if self.recommended is None:
            raise LookupError(f"This run is {self.status}, and has no front yet.")
        return next(member for member in self.front if member.id == self.recommended)
