"""The spec of InstOptima."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from evoray.spec.fields import Location, OneOrMore, Section, Text, check_distinct
from evoray.spec.text import TaskSpec


class Training(Section):
    epochs: PositiveInt = 3
    learning_rate: PositiveFloat = 5e-5
    batch_size: PositiveInt = 16
    weight_decay: Annotated[float, Field(ge=0)] = 0.01


class Perplexity(Section):
    model: Location = "FacebookAI/roberta-base"


class InstOptimaSpec(TaskSpec):
    method: Literal["instoptima"] = "instoptima"
    objectives: Annotated[list[Text], OneOrMore, Field(min_length=1)] = ["performance", "length", "perplexity"]
    """These three, or `accuracy`, `f1`, `precision`, `recall`, `closeness`, `rouge1`, `rouge2` and `rougeL`."""
    examples: NonNegativeInt = 2
    """The most examples that an instruction may have. 0 turns the example operators off."""
    guidance: bool = True
    """Show the operator its parents' scores. With `false`, this is the paper's InstOptima-N."""
    replacement: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The share of the front that new instructions replace in each generation, on average."""
    finetune: Literal["none", "recommended", "finalists", "every"] = "none"
    """Which instructions get a fine-tuned copy of the model."""
    training: Training = Training()
    """A setting of that fine-tuning. The defaults are the paper's (appendix A.1.3)."""
    baselines: Annotated[list[Literal["RanInstruct", "NoInstruct"]], OneOrMore] = []
    """The paper's baselines to score beside the front."""
    perplexity: Perplexity = Perplexity()
    """The masked language model that measures `perplexity`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.model.embedded and self.finetune != "none":
            raise ValueError(f"finetune={self.finetune} needs the weights, which an endpoint keeps. Set finetune=none")
        if not self.model.embedded and self.scoring == "labels":
            raise ValueError("scoring=labels needs an embedded model. Set scoring=generate for an endpoint")
        check_distinct(self, "objectives", "baselines")
        return self
