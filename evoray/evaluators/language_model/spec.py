"""The keys that say which language model's weights evolve, how they take steps, and on which tasks they are scored."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from evoray.prompts.messages import Inherited, Message
from evoray.spec.common import Data, Spec
from evoray.spec.fields import Location, OneOrMore, Section, Text, check_distinct
from evoray.spec.functions import Function
from evoray.spec.language_model import Model
from evoray.spec.text import DEFAULT_OPERATOR, CallCaps, keys_to_reach
from evoray.spec.weights import DRIFT, Adam, FounderList, JustAPath, Merging, OneOrSeveralSets, Steps
from evoray.weights.problem import COSTS

OnePrompt = Annotated[list[Text], OneOrMore, Field(max_length=1)]
MIXED = "score"
"""The name of the mean over data sets that have different metrics."""
UNUSED = {
    "adam": ("merge", "fitness_rows"),
    "es": ("merge", "fitness_rows", "adam_steps", "training"),
    "merge": ("es", "rank", "adam_steps", "training"),
}
"""The keys that each strategy has no use for. `adam` reads those of `es` where it goes on without gradients."""


class TaskSet(Data):
    instructions: OnePrompt = []


class Tasks(OneOrSeveralSets):
    task: Literal["classification", "text", "summarization"] | None = None
    """By default inferred from how often the target's values repeat."""
    sets: dict[Text, Annotated[TaskSet, JustAPath]] = {}
    """Several tasks by name, each one objective: a path, or a map of `data` keys with its own `instructions`."""


class Base(Section):
    name: Location | None = None
    """A hub id or a folder. By default the base of the first of `founders`, or the model of `start_from`."""
    max_tokens: PositiveInt | None = None
    """The limit of a reply. By default about twice the longest true answer."""


class AdapterTask(Spec):
    MAY_CHANGE = (*Spec.MAY_CHANGE, *keys_to_reach("judge"))
    REPLACED_WHOLE = ("rubrics",)

    strategy: Literal["adam", "es", "merge"] | None = None
    """By default `merge` with `founders`, `es` with one of its keys, and else `adam`."""
    population: Annotated[int, Field(ge=2)] | None = None  # type: ignore[assignment]
    """By default 12 for `merge`, and for `adam` and `es` two for each weighting of the objectives."""
    generations: NonNegativeInt | None = None  # type: ignore[assignment]
    """By default 8 for `merge`, 8 to 20 for `es`, and for `adam` enough for 3 epochs."""
    data: Tasks
    model: Base = Base()
    founders: FounderList = []
    """For `merge`: LoRA adapters of one base, or whole models that were fine-tuned from `model.name`."""
    instructions: OnePrompt = []
    """The prompt, or a UTF-8 file that holds it. By default evoray writes one."""
    messages: list[Message] = []
    """In place of `instructions`: a list of `{role, content}` or `{role, file}`."""
    start_from: Location | None = None
    """A run of `prompt` or its export, whose recommended prompt is the prompt."""
    inherited: list[Inherited] = []
    """That prompt. evoray writes it down, so that a resume needs no other folder."""
    label_bias: dict[str, float] = {}
    """That prompt's offset for each label, which evoray writes down too."""
    scoring: Literal["labels", "generate"] | None = None
    """Take the likeliest label, or let the model write. The default is `labels` where the model classifies."""
    match: Literal["label", "number", "exact", "set", "json"] | None = None
    """When an answer counts as right. By default it is inferred from the true answers."""
    objectives: Annotated[list[Function], OneOrMore] = []
    """Metrics, rubrics or `module:function` as for `prompt`, `tokens`, and `drift`. By default the task's metric."""
    rubrics: dict[Text, Text] = {}
    """What the judge rates each answer for, by the name of the objective."""
    judge: Model = Model(name=DEFAULT_OPERATOR)
    rank: PositiveInt = 8
    """For `adam` and `es`: the rank of the adapter."""
    adam_steps: NonNegativeInt = 0
    """For `adam`: the gradient steps for each child. By default they are inferred from the data."""
    training: Adam = Adam()
    """A setting of those gradient steps."""
    fitness_rows: PositiveInt | None = None
    """For `merge`: how many of each set's train rows give the fitness, by default 256."""
    es: Steps = Steps()
    merge: Merging = Merging()
    budget: CallCaps = CallCaps()

    @classmethod
    def spelled_out(cls, value: str, place: tuple[str, ...]) -> dict[str, Any]:
        return {"path": value} if place[:-1] == ("data", "sets") else {}

    @property
    def metrics(self) -> list[str]:
        """The objectives that say how good an answer is."""
        return [name for name in self.objectives if name not in COSTS] or [MIXED]

    @property
    def chosen_strategy(self) -> str:
        if self.strategy or self.founders:
            return self.strategy or "merge"
        return "es" if self._is_given("es") else "adam"

    def _is_given(self, key: str) -> bool:
        return getattr(self, key) != type(self).model_fields[key].default

    def scoring_models(self) -> list[str]:
        return [*super().scoring_models(), *filter(None, [self.model.name])]

    def roles(self) -> dict[str, Model]:
        """An embedded judge runs in the actor that a search for prompts has for its operator."""
        is_judged = self.rubrics and (not self.objectives or set(self.rubrics).intersection(self.objectives))
        return {"operator" if self.judge.embedded else "judge": self.judge} if is_judged else {}

    def implied_changes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A key does not follow the judge to another server."""
        return (
            {"judge.api_key_env": None}
            if given.get("judge.base_url", self.judge.base_url) != self.judge.base_url
            else {}
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "objectives")
        if len(given := [key for key in ("instructions", "messages", "start_from") if getattr(self, key)]) > 1:
            raise ValueError(f"{' and '.join(given)} each give the prompt. Keep one")
        if self.data.sets and (len(self.metrics) > 1 or self.start_from):
            raise ValueError("with data.sets each set is an objective with one metric, and there is no start_from")
        if self.takes_steps and self.founders:
            raise ValueError(f"strategy={self.strategy} evolves a new adapter over model.name, and takes no founders")
        if DRIFT in self.objectives and (self.founders or self.strategy == "merge"):
            raise ValueError("objectives: drift needs strategy=adam or es")
        if "length" in self.objectives:
            raise ValueError("objectives: length is that of the prompt, which does not change here. Give tokens")
        if odd := [key for key in UNUSED[self.chosen_strategy] if self._is_given(key)]:
            raise ValueError(f"{odd[0]} has no meaning with strategy={self.chosen_strategy}")
        if self.budget.usd and self.roles() and self.judge.base_url and self.judge.price.input is None:
            raise ValueError("budget.usd needs judge.price.input and judge.price.output, in dollars a million")
        return self
