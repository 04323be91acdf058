"""The settings that all prompt searches share: models, prices and a budget."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from evoray.spec.common import Caps, Data, Keys, Spec
from evoray.spec.fields import OneOrMore, Text, check_distinct
from evoray.spec.language_model import Model, SampledModel, reach, with_shared_keys
from evoray.spec.reading import merged

DEFAULT_OPERATOR = "HuggingFaceTB/SmolLM2-360M-Instruct"


def keys_to_reach(role: str) -> Keys:
    """The keys that say how to reach a role's model, which are all except its name."""
    return tuple(f"{role}.{key}" for key in Model.model_fields if key != "name")


def _is_unnamed(role: Any) -> bool:
    return isinstance(role, dict) and role.keys().isdisjoint({"name", "base_url"})


def _server_of(url: object) -> tuple[str, str]:
    return urlsplit(str(url))[:2]


class CallCaps(Caps):
    calls: PositiveInt | None = None
    tokens: PositiveInt | None = None
    usd: PositiveFloat | None = None


class OperatorSpec(Spec):
    """The settings of any search in which a language model writes the children."""

    MAY_CHANGE = (*Spec.MAY_CHANGE, "operator")
    NO_CHILD_HINT: ClassVar[str] = "Try another operator.name, or a higher operator.max_tokens."

    operator: SampledModel
    budget: CallCaps = CallCaps()

    def roles(self) -> dict[str, Model]:
        return {"operator": self.operator}

    def implied_changes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """An API key never follows the operator to another server, nor a price to another model."""
        implied: dict[str, Any] = {}
        if _server_of(given.get("operator.base_url", self.operator.base_url)) != _server_of(self.operator.base_url):
            implied["operator.api_key_env"] = None
        if given.get("operator.name", self.operator.name) != self.operator.name:
            implied["operator.price"] = None
        return implied

    @model_validator(mode="before")
    @classmethod
    def _default_roles(cls, values: dict[str, Any]) -> dict[str, Any]:
        """An unnamed operator is the task's endpoint or an embedded model. An unnamed judge is the operator."""
        model, operator, judge = values.get("model"), values.get("operator", {}), values.get("judge", {})
        if _is_unnamed(operator):
            own = model if isinstance(model, dict) else {}
            shares = own.get("serve") or (own.get("base_url") and "serve" not in operator)
            values = values | {"operator": (reach(own) if shares else {"name": DEFAULT_OPERATOR}) | operator}
        if "judge" in cls.model_fields and isinstance(values["operator"], dict) and _is_unnamed(judge):
            values = values | {"judge": reach(values["operator"]) | judge}
        return with_shared_keys(values)

    @model_validator(mode="after")
    def _priced(self) -> Self:
        for role, model in self.roles().items():
            if self.budget.usd and model.base_url and model.price.input is None:
                raise ValueError(f"budget.usd needs {role}.price.input and {role}.price.output, in dollars per million")
            if model.embedded and (model.requests_per_minute or model.tokens_per_minute):
                raise ValueError(f"{role} has a limit per minute, which needs an endpoint in {role}.base_url")
        return self


class TextSpec(OperatorSpec):
    MAY_CHANGE = (*OperatorSpec.MAY_CHANGE, *keys_to_reach("model"))
    UNTIL_SCORED: ClassVar[Keys] = ("model.max_tokens", "model.extra_body", "instructions")

    model: Model
    instructions: Annotated[list[Text], OneOrMore] = []
    """The starting prompts, or UTF-8 files that hold them. By default evoray writes one."""
    _searches: bool = True

    def roles(self) -> dict[str, Model]:
        return {"model": self.model} | ({"operator": self.operator} if self._searches else {})

    def starts(self) -> list[dict[str, Any]]:
        """The genomes of the starting prompts."""
        return [{"definition": text, "examples": []} for text in self.instructions]

    def all_models(self) -> dict[str, Model]:
        """The settings of every model by key, whether or not the run calls it."""
        return {name: each for name, each in self if isinstance(each, Model)}

    def implied_changes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Roles that share an endpoint move together, and an API key never follows a role to another server."""
        implied = super().implied_changes(given)
        task_url = given.get("model.base_url", self.model.base_url)
        for role, model in self.all_models().items():
            follows = role != "model" and bool(model.base_url) and model.base_url == self.model.base_url
            url = given.get(f"{role}.base_url", task_url if follows else model.base_url)
            if _server_of(url) != _server_of(model.base_url):
                implied[f"{role}.api_key_env"] = None
            if follows and str(url).rstrip("/") != str(task_url).rstrip("/"):
                implied |= {f"{role}.api_key_env": None, f"{role}.extra_body": None}
            elif follows:
                moved = (key for key in ("base_url", "api_key_env") if f"model.{key}" in given)
                implied |= {f"{role}.{key}": given[f"model.{key}"] for key in moved}
        return implied


class TaskSpec(TextSpec):
    """The settings shared by searches for an instruction over a table of examples."""

    MAY_CHANGE = (*TextSpec.MAY_CHANGE, "tolerance")
    UNTIL_SCORED = (*TextSpec.UNTIL_SCORED, "match", "scoring", "data.labels", "data.skip_labels", "data.task")
    DECIDING: ClassVar[Keys] = ("tolerance",)
    REPORTS_CALLS: ClassVar[bool] = False
    """Whether each member has the value `calls`, even where that is no objective."""

    data: Data
    scoring: Literal["labels", "generate"] | None = None
    """Pick the likeliest label, or generate text. The default is `labels` for classification with an embedded model."""
    match: Literal["label", "number", "math", "sql", "exact", "set", "json"] | None = None
    """When an answer counts as right. By default it is inferred from the true answers."""
    tolerance: NonNegativeFloat = 0.0
    """How much of the first metric you accept losing for a cheaper prompt, such as 0.02 for two points."""

    def for_new_rows(self) -> Self:
        """A copy for scoring what a search has found, which needs no operator."""
        scoring = self.model_copy()
        scoring._searches = False
        return scoring

    def in_role(self, role: str) -> Self:
        """This spec with that role's model as its `model`."""
        return self.model_copy(update={"model": self.roles()[role]})

    def scores_every_label(self, data: Any) -> bool:
        """Whether replies have the log-probabilities of all labels, and not just the likeliest label."""
        return False

    def is_embedded(self) -> bool:
        """Whether all models that answer the rows are embedded."""
        return all(model.embedded for model in self.task_models().values())

    def choices(self, words: Iterable[str]) -> tuple[str, ...]:
        """The replies that an endpoint is constrained to when it scores these words, or none if it is unconstrained."""
        return ()

    def request_fields(self, descriptions: Mapping[str, str]) -> dict[str, Any]:
        """The `tools` and the `response_format` of a request, with these descriptions."""
        return {}

    def is_priced(self) -> bool:
        """Whether `cost` is in dollars, and not in tokens."""
        return self.model.price.paid

    def on_another_model(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """Without its own URL or server, the new model is reached like the run's. The judge does not move."""
        known = {model.name: model for model in self.task_models().values()}
        if "model.name" not in given or list(known) == [name := str(given["model.name"])]:
            return None
        like = known.get(name, self.model)
        moves = given.get("model.base_url", like.base_url) != like.base_url or "model.serve" in given
        inherited = {} if moves else like.model_dump(exclude=set() if name in known else {"price", "max_tokens"})
        values = merged(self.model_dump(exclude={"models"}) | {"model": inherited}, given)
        is_remote = values["model"].get("base_url") or values["model"].get("serve")
        return values | ({"scoring": "generate"} if is_remote and self.scoring else {})

    @model_validator(mode="before")
    @classmethod
    def _task_follows_match(cls, values: dict[str, Any]) -> dict[str, Any]:
        if not (values.get("match") and isinstance(values.get("data"), dict)):
            return values
        return values | {"data": {"task": "classification" if values["match"] == "label" else "text"} | values["data"]}

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if len(self.instructions) > self.population:
            raise ValueError(f"{len(self.instructions)} instructions do not fit a population of {self.population}")
        check_distinct(self, "instructions")
        return self
