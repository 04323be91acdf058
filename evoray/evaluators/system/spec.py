"""The keys that say what a whole system may consist of."""

from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from evoray.prompts.search import PromptSearch
from evoray.spec.fields import Location, Section, local_path

NONE = "none"


class Student(Section):
    enabled: bool = True
    """Whether a system may have a student. `student=none` is short for `false`."""
    name: Location | None = None
    """The student's encoder. By default MiniLM, in English or multilingual. With `none`, it has only TF-IDF."""
    epochs: NonNegativeInt | None = None
    """The epochs for which a copy of the encoder is fine-tuned. By default 3 if that is quick enough, and else 0."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, value: Any) -> Any:
        return _spelled_out(value) if isinstance(value, str) else value


class SystemTask(PromptSearch):
    student: Student = Student()
    retrieved: NonNegativeInt = 8
    """The most training rows that are retrieved as examples for a row."""
    readout: bool = True
    """Whether a system may answer from the hidden state of an embedded model."""
    fitness_rows: Annotated[int, Field(ge=10)] | None = None
    """The training rows that a model is asked about. By default 1,000, or 500 at an endpoint, within the budget."""
    agreement: Annotated[float, Field(gt=0, lt=1)] | None = None
    """For a table without answers: the share of rows on which the result must answer as your prompt does."""

    @property
    def encoder(self) -> str | None:
        return self.student.name if self.student.enabled and self.student.name != NONE else None

    def scoring_models(self) -> list[str]:
        """Only an encoder that the user has named can be a folder that changes."""
        is_folder = self.encoder and local_path(self.encoder).exists()
        return [*super().scoring_models(), str(self.encoder)] if is_folder else super().scoring_models()

    @classmethod
    def spelled_out(cls, value: str, place: tuple[str, ...]) -> dict[str, Any]:
        return _spelled_out(value) if place == ("student",) else super().spelled_out(value, place)

    @model_validator(mode="after")
    def _is_a_system(self) -> Self:
        if self.pipeline:
            raise ValueError("pipeline: `auto` builds the system itself. Use `evoray run prompt` for your own")
        if self.agreement and (not self.student.enabled or self.models or self.rubrics or self.constraints):
            raise ValueError("agreement needs a student and one model, and takes no rubrics or constraints")
        return self


def _spelled_out(word: str) -> dict[str, Any]:
    return {"enabled": False} if word == NONE else {"name": word}
