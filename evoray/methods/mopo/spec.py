"""The spec of a search for prompts that generate text."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from evoray.spec.common import Data
from evoray.spec.fields import Location, OneOrMore, Section, Text, Word, check_distinct, local_path
from evoray.spec.language_model import Model, SampledModel
from evoray.spec.text import TextSpec, keys_to_reach
from evoray.spec.weights import DataSet, Epochs, JustAPath

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Variation = Literal["sentence", "combine", "word", "rule"]
MASKING = ("masked", "unnamed")
"""The figures that look for the conditions' words in a text. They can be objectives."""
SUMMARIES = ("mean", "masked", "filtered", "diversity")
"""No classifier or rubric can have the name of these figures. One that is called `unnamed` replaces that figure."""


class Classifier(Section):
    model: Location = DEFAULT_ENCODER
    """A text classifier or, with `data`, the encoder from which one is trained."""
    labels: dict[Word, Word] = {}
    """From a label to the condition that it stands for."""
    data: Annotated[DataSet, JustAPath] | None = None
    evolve: Annotated[list[Text], OneOrMore] = []
    """The tensors to train. By default all, or only the head where the rows are few."""
    training: Epochs = Epochs()
    balanced: bool | None = None
    """Train on equally many rows of each label, so that a rare one can be reached. It is on by default."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.data and "model" not in self.model_fields_set:
            raise ValueError("expected a classifier as model, or a labelled data set as data")
        return self


def model_or_data(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    path = local_path(value)
    is_data = value.startswith("recipe:") or path.exists() or Path(value).suffix in (".csv", ".tsv", ".jsonl", ".json")
    return {"data" if is_data and not (path / "config.json").exists() else "model": value}


class MopoSpec(TextSpec):
    MAY_CHANGE = (*TextSpec.MAY_CHANGE, *keys_to_reach("judge"))
    UNTIL_SCORED = (*TextSpec.UNTIL_SCORED, "judge.max_tokens", "judge.extra_body")
    REPLACED_WHOLE = ("classifiers", "rubrics")

    method: Literal["mopo"] = "mopo"
    population: Annotated[int, Field(ge=2)] = 10
    """How many prompts NSGA-II keeps in each generation."""
    model: SampledModel
    judge: Model
    conditions: Annotated[list[Word], OneOrMore] = []
    """The words that fill the prompt in turn, such as emotions. They are required."""
    placeholder: Text = "<condition>"
    """Where a condition goes in the prompts and the rubrics."""
    classifiers: dict[Text, Annotated[Classifier, BeforeValidator(model_or_data)]] = {}
    """A classifier or a labelled data set, by the name of the objective. A whole map replaces the recipe's."""
    rubrics: dict[Text, Text] = {}
    """What the judge rates each text for, by the name of the objective."""
    objectives: Annotated[list[Text], OneOrMore] = []
    """Names of classifiers and rubrics (by default all), `masked`, `unnamed`, or a `module:function`."""
    offspring: PositiveInt | None = None
    """The most children in a generation. By default it is twice the population, and at least 9."""
    variation: Annotated[list[Variation], OneOrMore, Field(min_length=1)] = ["sentence", "combine", "word"]
    """The paper's operators paraphrase a prompt, combine two, and edit one word. `rule` adds a sentence."""
    word_model: Location = "FacebookAI/roberta-base"
    """The masked language model that proposes the words of an edit."""
    texts: PositiveInt = 5
    """How many texts for each condition give the fitness."""
    racing: bool = True
    """Try each child on one text for each condition, and give only the best more. With `false`, all get `texts`."""
    final_texts: PositiveInt = 10
    """How many texts for each condition the fresh samples of validation and test have."""
    bleu: Annotated[float, Field(ge=0, le=1)] = 0.2
    """A text whose BLEU against its own prompt is higher than this is dropped."""
    masked_words: dict[Word, Annotated[list[Word], OneOrMore]] = {}
    """For a condition, globs of the words that give it away, beside its own name."""
    quality: NonNegativeInt = 0
    """How many test texts of each member the judge rates for quality."""

    @classmethod
    def spelled_out(cls, value: str, place: tuple[str, ...]) -> dict[str, Any]:
        if place[0] != "classifiers" or place[2:] not in ((), ("data",)):
            return {}
        return {"path": value} if place[2:] else model_or_data(value)

    def data_sets(self) -> dict[str, Data]:
        """The data of the classifiers that are trained, by name."""
        given = {name: each.data.model_dump() for name, each in self.classifiers.items() if each.data}
        return {name: Data(**keys, task="classification") for name, keys in given.items()}

    def roles(self) -> dict[str, Model]:
        judged = self.quality or set(self.rubrics).intersection(self.objectives)
        needed = {"model": True, "operator": self.variation != ["word"], "judge": judged}
        return {role: getattr(self, role) for role in needed if needed[role]}

    def hosted_roles(self) -> dict[str, Model]:
        """The roles that each individual's actor hosts. The operator is among them if it is one of the same models."""
        return {role: model for role, model in self.roles().items() if model.embedded and model.name in self.writers()}

    def writers(self) -> dict[str, str]:
        """The distinct models among the embedded generator and judge, each with the key that names it."""
        roles = self.roles().items()
        return {model.name: f"{role}.name" for role, model in roles if role != "operator" and model.embedded}

    def separate_operator(self) -> Model | None:
        return None if "operator" in self.hosted_roles() else super().separate_operator()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "instructions", "objectives", "variation")
        if not self.conditions or len({each.casefold() for each in self.conditions}) < len(self.conditions):
            raise ValueError("conditions: expected different words to fill the placeholder, as in [formal, casual]")
        for number, text in enumerate(self.instructions, start=1):
            if self.placeholder not in text:
                raise ValueError(f"Instruction {number} lacks the placeholder, which is {self.placeholder}")
        if self.variation == ["combine"] and len(self.instructions) < 2:
            raise ValueError("variation=combine needs two instructions or more to start from")
        if not self.model.temperature:
            raise ValueError("model.temperature: at 0 every text of a prompt would be the same")
        names = [*self.classifiers, *self.rubrics]
        if not (names or self.objectives):
            raise ValueError("Nothing judges the texts. Give classifiers, rubrics, or objectives=[module:function]")
        for name in names:
            if name in SUMMARIES or ":" in name or names.count(name) > 1:
                raise ValueError(f"{name!r} cannot name a classifier or a rubric: it is taken, or has a colon")
        for name in self.objectives:
            if name not in (known := [*names, *MASKING]) and ":" not in name:
                raise ValueError(f"objectives: {name!r} is no module:function, and none of [{', '.join(known)}]")
        if "masked" in self.objectives and not self.classifiers:
            raise ValueError("objectives: masked is the classifiers' score of a masked text, so it needs classifiers")
        return self
