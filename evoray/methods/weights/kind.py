"""What kind of model a spec names, as far as its configuration tells. That decides the method and the strategy."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evoray.errors import InputError
from evoray.spec.fields import Location
from evoray.spec.weights import FounderList, WeightSearchSpec
from evoray.weights.problem import checkpoints_in


def is_language_model(values: Mapping[str, Any]) -> bool:
    """Whether the values of a spec name a model that writes text. What is wrong with them is for the spec to say."""
    from evoray.models import hub

    if values.get("start_from"):
        return True
    with suppress(InputError, ValidationError, AttributeError):
        founders = checkpoints_in(TypeAdapter(FounderList).validate_python(values.get("founders", [])))
        name = (
            founders[0].name if founders else TypeAdapter(Location).validate_python(values.get("model", {}).get("name"))
        )
        return hub.is_adapter(name) or hub.writes_text(hub.read_config(name, "model.name"))
    # With a prompt, the model that cannot be loaded is the thing to complain of.
    return not values.keys().isdisjoint(("instructions", "messages", "rubrics"))


def are_classifiers(spec: WeightSearchSpec, names: Sequence[str]) -> bool:
    from evoray.weights import models

    return not spec.model.new_head and all(models.own_labels(models.read_config(name, "founders")) for name in names)
