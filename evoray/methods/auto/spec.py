"""The spec of the `auto` recipe."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import model_validator

from evoray.data.dataset import NO_TARGET
from evoray.errors import InputError
from evoray.evaluators.system.spec import SystemTask

CERTIFYING_ROWS = 1000
"""The default limit of validation with an `agreement`. More rows certify a lower threshold."""


class AutoSpec(SystemTask):
    method: Literal["auto"] = "auto"

    @property
    def last_generation(self) -> float:
        return 0 if self.agreement else super().last_generation

    @property
    def first_written_generation(self) -> int:
        """Generation 1 tries retrieval, where there is any."""
        return 2 if self.retrieved else 1

    def on_another_model(self, given: Mapping[str, Any]) -> None:
        if super().on_another_model(given):
            raise InputError("model.name: a system is fitted to its model. Begin a new run with start_from.")

    @model_validator(mode="before")
    @classmethod
    def _without_answers(cls, values: dict[str, Any]) -> dict[str, Any]:
        if not (values.get("agreement") and isinstance(data := values.get("data"), dict)):
            return values
        if isinstance(limit := data.get("limit"), dict) and limit.get("validation") == "auto":
            data = data | {"limit": limit | {"validation": CERTIFYING_ROWS}}
        if data.get("target", NO_TARGET) not in (NO_TARGET, None):
            raise ValueError("agreement compares with the model's own answers. Leave out data.target")
        return values | {"data": data | {"target": NO_TARGET}, "generations": 0}
