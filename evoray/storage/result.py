"""The result of a run. `result.json` has exactly these fields."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from evoray.search.candidates import Objective
from evoray.search.evidence import CONFIDENCE

FORMAT = 1

Status = Literal["running", "finished", "stopped", "failed"]


def _if_given() -> Any:
    """An optional field, which is left out of the file when it is None."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Template(Frozen):
    content: str
    """The one user message, or else all of `messages` for people to read."""
    placeholders: dict[str, str]
    """The placeholder for each input."""
    messages: list[dict[str, str]] | None = _if_given()
    """The role and the content of each message of a chat, its examples included."""


class Gain(Frozen):
    """The recommended member's score minus the start's, paired by test row, with a 95% interval."""

    metric: str
    mean: float
    low: float
    high: float
    within_noise: bool
    unanswered: int | None = _if_given()
    """The rows that a server did not answer. The interval covers any possible answers to them."""


class Confirmation(Frozen):
    """A challenger's lead over its rival on rows that were not used to select it, with an interval."""

    member: str
    rival: str
    metric: str
    tolerance: float
    """How much worse it may score in return for being cheaper."""
    passed: bool
    needs_proof: bool = Field(default=True, exclude_if=bool)
    """False only in a folder of format 2, where any lead over the calibrated start was enough."""
    confidence: float = Field(default=CONFIDENCE, exclude_if=lambda value: value == CONFIDENCE)
    """The interval's confidence level. It rises with each further challenger that is tested on the same rows."""
    rows: int = 0
    unanswered: int = 0
    mean: float | None = None
    """The mean lead, or None if either of the two could not be scored."""
    low: float | None = None
    high: float | None = None


class Mistake(Frozen):
    inputs: dict[str, str]
    truth: str
    answer: str


class ChangedRow(Frozen):
    inputs: dict[str, str]
    truth: str
    """The true answer, or in rows without answers the feedback on `after`."""
    before: str
    """The start's answer."""
    after: str
    """The recommended member's answer."""


class Changes(Frozen):
    """The validation rows on which the recommended member does better or worse than the start."""

    fixed: int
    broken: int
    fixed_rows: list[ChangedRow]
    broken_rows: list[ChangedRow]
    """The first few broken rows, as `fixed_rows` has the first few fixed ones."""


class Stage(Frozen):
    """One stage of a whole system, on the rows that it was last scored on."""

    name: str
    reached: float
    answered: float
    """The shares of all rows that reach this stage, and that get its answer."""
    quality: float | None
    """The first metric on the rows that get its answer."""
    cost: float
    milliseconds: float | None = None
    """The cost of a row that reaches it, and the measured time of its local work on that row."""


class Member(Frozen):
    id: str
    text: str | None = _if_given()
    template: Template | None = _if_given()
    parts: dict[str, str] | None = _if_given()
    """The texts that a pipeline with `parts` was given."""
    task_model: str | None = _if_given()
    """The name of its model, where the run had several."""
    decoding: dict[str, Any] | None = _if_given()
    """The decoding settings of that model."""
    label_words: dict[str, str] | None = _if_given()
    """The word that is scored for a label, where that is not the label itself."""
    label_bias: dict[str, float] | None = _if_given()
    """The offset that is added to each label's log-probability."""
    stages: list[Stage] | None = _if_given()
    system: dict[str, Any] | None = _if_given()
    """The thresholds and blend weights of a whole system, and the names of its files in the run folder."""
    genome: Any = _if_given()
    path: str | None = _if_given()
    """The folder of its evolved tensors, within the run folder."""
    objectives: dict[str, float]
    """The values that put it on the front."""
    train: dict[str, float] | None = _if_given()
    validation: dict[str, float]
    """Every metric on the validation split."""
    test: dict[str, float]
    """Every metric on the test split, which is empty until the run has finished."""
    intervals: dict[str, tuple[float, float]] | None = _if_given()
    """The 95% interval of each objective on the test split."""
    unmatched: dict[str, int] | None = _if_given()
    """The most common answers that contain no label or no number."""
    confusions: dict[str, dict[str, dict[str, int]]] | None = _if_given()
    """For each field and true label, how often it gave each answer on the test split."""
    conditions: dict[str, dict[str, dict[str, float]]] | None = _if_given()
    """For each split and condition, the value of each objective."""
    texts: dict[str, list[str]] | None = _if_given()
    """For each condition, the texts that were kept from the latest sample."""
    quality: dict[str, float] | None = _if_given()
    """The judge model's mean rating for each criterion, from 1 to 5."""
    caveats: dict[str, dict[str, int]] = {}
    """For each split, how many rows were not scored in the ordinary way, by reason."""
    generation: int
    operator: str
    parents: list[str]
    reason: str | None = _if_given()
    """Why its operator made it, in the operator's words."""
    ancestry: dict[str, float] | None = _if_given()
    """The share of each group of founders."""
    model: str | None = _if_given()
    """The folder of its fine-tuned model, within the run folder."""


class Usage(Frozen):
    calls: int
    tokens: int
    usd: float | None = _if_given()
    candidates: int
    rows_scored: int
    cached: int | None = _if_given()
    """The replies that came from the cache that runs share."""
    seconds: float


class Result(Frozen):
    format: int = FORMAT
    status: Status
    error: str | None = None
    cap: str | None = _if_given()
    """The key of `budget` that stopped the run."""
    evaluated: str | None = _if_given()
    """The source of the test rows, where `evaluate` has scored new ones."""
    evaluated_model: str | None = _if_given()
    """The model behind the test scores, if `evaluate` used a different one than the search."""
    method: str
    generations: int
    """How many generations have finished after the founders."""
    rows: dict[str, int]
    objectives: list[Objective]
    constraints: dict[str, dict[str, float]] | None = _if_given()
    """The `min` and the `max` that the user has set for a value."""
    scoring: str | None = _if_given()
    finetune: str | None = _if_given()
    noisy: bool | None = _if_given()
    """Whether the user's function gave different scores when it was called again, where that was checked."""
    win_rates: list[str] | None = _if_given()
    """For rows without answers, the rubrics whose values are win rates against the start."""
    judge_agreement: dict[str, dict[str, float]] | None = _if_given()
    """For each of those, the `mean` agreement with people's ratings on so many `pairs`, from `low` to `high`."""
    baseline: Member | None
    front: list[Member]
    recommended: str | None
    confirmation: list[Confirmation] | None = _if_given()
    """The challenges that settled the recommendation, once the search has ended."""
    gain: Gain | None = _if_given()
    commonest: tuple[str, float] | None = _if_given()
    """The most common label in the test rows, and the accuracy of always predicting it."""
    mistakes: list[Mistake] | None = _if_given()
    """Validation rows on which the recommended member did worst."""
    changes: Changes | None = _if_given()
    task: dict[str, Any] | None = _if_given()
    """The columns and the protected texts, which a run that starts from an export inherits."""
    unit: str | None = _if_given()
    """The unit of `cost`, which is tokens or usd."""
    decoding: dict[str, Any] | None = _if_given()
    baselines: dict[str, Member]
    rejected: dict[str, int]
    """Counts of rejected operator replies and of children that could not be scored, by reason."""
    usage: Usage
    operators: dict[str, dict[str, int]] | None = _if_given()
    history: list[dict[str, dict[str, dict[str, float]]]] | None = _if_given()
    """For each generation, split and objective, the population's `mean`, `deviation` and `best`."""
    classifiers: dict[str, dict[str, float]] | None = _if_given()
    """The test scores of the classifiers that the run has trained."""
    layer2: list[dict[str, Any]] | None = _if_given()

    @property
    def has_ended(self) -> bool:
        """Whether the run has done what its generations, its budget and its operator allowed."""
        return self.status == "finished" or (self.status == "stopped" and bool(self.cap or self.error))

    @property
    def lacks_answers(self) -> bool:
        """Whether a reported score has unanswered rows that are worth retrying."""
        members = [*self.front, *filter(None, [self.baseline])]
        caveats = (reason for member in members for counts in member.caveats.values() for reason in counts)
        open_challenges = (each.unanswered or each.mean is None for each in self.confirmation or ())
        unanswered = (reason.startswith(("unanswered", "not rated")) for reason in caveats)
        return any(unanswered) or any(open_challenges) or bool(self.gain and self.gain.unanswered)

    @property
    def best(self) -> Member:
        """The recommended member."""
        if self.recommended is None:
            raise LookupError(f"This run is {self.status}, and has no front yet.")
        return next(member for member in self.front if member.id == self.recommended)
