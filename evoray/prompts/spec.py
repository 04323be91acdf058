"""The keys that say what a prompt consists of, how it is scored, and how it may change."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import NonNegativeInt, model_validator

from evoray.data.dataset import Dataset
from evoray.errors import InputError
from evoray.prompts.genome import model_of, texts_of
from evoray.prompts.messages import Inherited, Message, Verbatim, chat_genome
from evoray.prompts.task import MANY_LABELS
from evoray.spec.fields import Location, OneOrMore, Section, Text, check_distinct
from evoray.spec.functions import Function, name_of
from evoray.spec.language_model import Model
from evoray.spec.text import TaskSpec, keys_to_reach


class Bounds(Section):
    min: float | None = None
    max: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max


class PromptTask(TaskSpec):
    MAY_CHANGE = (*TaskSpec.MAY_CHANGE, "constraints", "advice", "brief", *keys_to_reach("judge"))
    UNTIL_SCORED = (
        *TaskSpec.UNTIL_SCORED,
        *("messages", "parts", "frozen", "keep", "model.price", "judge.max_tokens", "judge.extra_body"),
        *("calibrate", "constrain"),
    )
    DECIDING = (*TaskSpec.DECIDING, "constraints")
    REPLACED_WHOLE = ("rubrics",)

    judge: Model
    messages: list[Message] = []
    """In place of `instructions`: a list of `{role, content}` or `{role, file}`. `evolve: false` fixes a message."""
    parts: dict[Text, Verbatim] = {}
    """With `pipeline`, in place of `instructions`: the starting text of each part by its name, or a file with it."""
    start_from: Location | None = None
    """A run folder or an export, whose members found the population."""
    inherited: list[Inherited] = []
    """The members that `start_from` has brought. evoray writes them down, so that a resume needs no other folder."""
    models: list[Model] = []
    """Several models, among which each candidate chooses. One without a `base_url` or `serve` is reached as `model`."""
    objectives: Annotated[list[Function], OneOrMore] = []
    """Metrics, costs, rubrics or `module:function`. By default the task's metric and `cost`."""
    rubrics: dict[Text, Text] = {}
    """What the judge rates each answer for, by the name of the objective. Without answers, it compares replies."""
    pipeline: Function | None = None
    """A function from a prompt and rows to their scores, in place of `model`."""
    gateway: bool | None = None
    """Whether the pipeline calls `model` through evoray. By default it does if it has a parameter named `ask`."""
    advice: Text | None = None
    """Your own words to the operator, which a full brief passes on."""
    brief: Literal["full", "short"] | None = None
    """How much the operator is told. By default `short` for an embedded one without `advice`, and else `full`."""
    constraints: dict[Text, Bounds] = {}
    """The `min` or `max` of any metric or cost on validation, as in `constraints.tokens.max=300`."""
    frozen: Annotated[list[Text], OneOrMore] = []
    """Pieces of the starting prompt that stay letter for letter."""
    keep: Annotated[list[Text], OneOrMore] | None = None
    """Your rules, which stay as `frozen` does. By default all sentences that the data cannot test. `[]` frees them."""
    examples: NonNegativeInt = 8
    """The most train rows in a prompt."""
    calibrate: bool | None = None
    """Fit an offset for each label on train rows. It is on by default where an embedded model scores labels."""
    constrain: bool | None = None
    """Score labels at vLLM, and hold its replies to them. It is on by default where evoray serves the model."""

    def scores_every_label(self, data: Dataset) -> bool:
        """Whether replies have all labels' log-probabilities. Many labels make that slow for an embedded model."""
        is_few = len(data.labels) <= MANY_LABELS
        return self.scoring == "labels" and self.match == "label" and (is_few or bool(self.calibrate))

    def choices(self, words: Iterable[str]) -> tuple[str, ...]:
        return tuple(words) if self.constrain else ()

    def limits(self) -> dict[str, tuple[float, float]]:
        return {name: bounds.span for name, bounds in self.constraints.items()}

    def measured(self) -> list[str]:
        return list(dict.fromkeys((*self.objectives, *self.constraints)))

    def judged(self) -> dict[str, str]:
        """The rubrics that are measured."""
        return {name: text for name, text in self.rubrics.items() if not self.objectives or name in self.measured()}

    def scoring_code(self) -> list[str]:
        return [self.pipeline] if self.pipeline else [name for name in self.measured() if ":" in name]

    def protected(self) -> list[str]:
        """The texts that a child has to have wherever its parent has them."""
        return [*self.frozen, *(self.keep or ())]

    def has_full_brief(self) -> bool:
        return self.brief == "full" if self.brief else bool(self.advice) or not self.operator.embedded

    def own_starts(self) -> list[dict[str, Any]]:
        """The genomes of the prompts that this spec gives, and no earlier run."""
        if self.messages:
            given = [chat_genome(self.messages)]
        elif self.parts:
            given = [{"parts": self.parts, "examples": []}]
        else:
            given = super().starts()
        return [each | ({"task_model": self.model.name} if self.models else {}) for each in given]

    def starts(self) -> list[dict[str, Any]]:
        return self.own_starts() or [each.genome() for each in self.inherited[:1]]

    def all_models(self) -> dict[str, Model]:
        return super().all_models() | self._choices()

    def roles(self) -> dict[str, Model]:
        judged = self.judged()
        needed = {"operator": self._searches or (judged and self.judge.embedded), "judge": judged}
        answering = (self._choices() or {"model": self.model}) if self.gateway or not self.pipeline else {}
        return answering | {role: getattr(self, role) for role in needed if needed[role]}

    def is_priced(self) -> bool:
        return any(model.price.paid for model in self.task_models().values())

    def role_of(self, genome: Mapping[str, Any]) -> str:
        """The role of the model that a candidate has chosen. An evaluation on one model has no choice."""
        roles = self.task_models()
        return next((role for role in roles if roles[role].name == model_of(genome)), next(iter(roles)))

    def implied_changes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """With several models, a key of `model` is meant for each. An address is for those that are at the old one."""
        if self.pipeline and not self.gateway:
            refuse_unseen_caps(key.removeprefix("budget.") for key in given if given[key])
        places = ("model.base_url", "model.api_key_env")
        shared = {key: value for key, value in given.items() if key.startswith("model.") and key not in places}
        each = {role + key.removeprefix("model"): shared[key] for role in self._choices() for key in shared}
        return super().implied_changes(given) | each

    def on_another_model(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """An endpoint scores labels only if the run's own did, or if that is asked for."""
        if given.get("calibrate") and not self.calibrate:
            raise InputError("calibrate: this run's prompts are not calibrated. Begin a new run with start_from.")
        if not (values := super().on_another_model(given)):
            return None
        values["constrain"] = given.get("constrain", self._stays_constrained(values["model"], given))
        if values["scoring"] != "generate":
            return values
        scored_labels = self.scoring == "labels" and not (self.is_embedded() or self.constrain)
        scoring = given.get("scoring", "labels" if values["constrain"] or scored_labels else "generate")
        wants_labels = scoring == "labels" or given.get("calibrate")
        return values | ({"scoring": "labels"} if wants_labels else {"calibrate": False})

    def _stays_constrained(self, model: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
        """Whether the other model is at a vLLM too, which can hold its replies to the labels."""
        is_same_server = bool(self.model.base_url) and model.get("base_url") == self.model.base_url
        is_vllm = model.get("serve") == "vllm" or is_same_server
        return bool(self.constrain) and is_vllm and given.get("scoring") != "generate"

    def _choices(self) -> dict[str, Model]:
        return {f"models.{place}": model for place, model in enumerate(self.models)}

    @model_validator(mode="before")
    @classmethod
    def _default_model(cls, values: dict[str, Any]) -> dict[str, Any]:
        """`model` becomes the first of `models`, which the operator follows. A pipeline may do without one."""
        if isinstance(models := values.get("models"), list) and models and isinstance(values.get("model", {}), dict):
            models = [_reached_as(values.get("model", {}), each) for each in models]
            return values | {"models": models, "model": models[0]}
        if "pipeline" in values and not values.get("model"):
            return values | {"model": {"name": name_of(values["pipeline"])}}
        return values

    @model_validator(mode="after")
    def _one_kind_of_start(self) -> Self:
        if len(given := [key for key in ("instructions", "messages", "parts") if getattr(self, key)]) > 1:
            raise ValueError(f"{' and '.join(given)} each give the starting prompt. Keep one")
        if self.parts and not self.pipeline:
            raise ValueError("parts are the prompts of your own program, which pipeline has to name")
        if self.messages and self.pipeline:
            raise ValueError("a pipeline builds its own messages. Give it its texts as parts")
        for text in self.frozen:
            has_it = [any(text in each for each in texts_of(start).values()) for start in self.starts()]
            if not all(has_it) or not (has_it or self.start_from):
                raise ValueError(f"frozen: {text!r} has to stand in each of the instructions, letter for letter")
        return self

    @model_validator(mode="after")
    def _comparable_models(self) -> Self:
        if len({model.name for model in self.models}) < len(self.models):
            raise ValueError("models has the same name twice")
        for role, model in self._choices().items():
            if model.price.input is None and any(each.price.paid for each in self.models):
                raise ValueError(f"{role}.price is missing, and another model has one. Give it a price, which may be 0")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "objectives", "frozen")
        for key in ("calibrate", "constrain"):
            if getattr(self, key) and (
                self.pipeline or self.scoring == "generate" or self.match not in (None, "label")
            ):
                raise ValueError(f"{key}=true needs scoring=labels and match=label, and no pipeline")
        for name, (low, high) in self.limits().items():
            if low > high:
                raise ValueError(f"constraints.{name}: min is above max")
        if self.pipeline and self.rubrics:
            raise ValueError("rubrics rate the answers of `model`. A pipeline returns its own scores")
        is_operator = self.operator.embedded and self.judge.name == self.operator.name
        if "judge" in self.roles() and self.judge.embedded and not is_operator:
            raise ValueError("judge: expected an endpoint, with judge.base_url, or else the embedded operator")
        return self


def refuse_unseen_caps(units: Iterable[str]) -> None:
    """Refuse the caps that cannot hold for a pipeline that makes its own calls."""
    if unseen := {"tokens", "usd"}.intersection(units):
        raise InputError(
            f"budget.{min(unseen)}: evoray cannot see what a pipeline spends on its own calls. Let it call through "
            "`ask`, or set budget.calls, which counts each row that it scores."
        )


def _reached_as(model: dict[str, Any], entry: Any) -> Any:
    """An entry of `models` takes the settings of `model` but for its price, unless it has a place of its own."""
    if not isinstance(entry := {"name": entry} if isinstance(entry, str) else entry, dict):
        return entry
    is_placed = not entry.keys().isdisjoint(("base_url", "serve", "server"))
    is_elsewhere = is_placed and (not entry.get("base_url") or entry["base_url"] != model.get("base_url"))
    return entry if is_elsewhere else {k: v for k, v in model.items() if k not in ("name", "price")} | entry
