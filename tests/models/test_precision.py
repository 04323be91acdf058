"""Under `precision=auto` a task model gives the answers of fp32, also on hardware with bf16."""

import asyncio
from types import SimpleNamespace

import pytest
import torch

from evoray.engine.lifecycle import resolve
from evoray.engine.specs import read_spec
from evoray.evaluators.prompt.evaluator import PromptEvaluator
from evoray.evaluators.prompt.grading import Grader
from evoray.evaluators.prompt.hosting import TaskModels
from evoray.evaluators.prompt.task_model import InActors
from evoray.models import hub
from evoray.models.precision import is_close_call
from evoray.prompts.genome import chat_prompt_of
from evoray.report.progress import Progress
from evoray.spec.common import ONLY_SET
from evoray.storage.journal import Journal
from tests.support import CHAT, T5, gateway_of


@pytest.fixture(autouse=True)
def with_bf16(monkeypatch):
    monkeypatch.setattr(hub, "dtype", lambda precision: torch.float32 if precision == "fp32" else torch.bfloat16)


def hosted(**settings):
    spec = read_spec("prompt", {"data.path": "recipe:tickets", "model.cache": False} | settings)
    spec, sets = resolve(spec, Progress(quiet=True))
    return TaskModels(spec, sets[ONLY_SET]), sets[ONLY_SET]


def test_a_call_is_close_by_its_two_best_scores():
    assert is_close_call([-9, -1, -1.1], 0.2) and is_close_call([-1, float("nan")], 0.2)
    assert not any(is_close_call(scores, 0.2) for scores in ([-9, -9.1, -1], [-1], []))


@pytest.mark.parametrize(("settings", "dtype"), [({}, torch.float32), ({"precision": "bf16"}, torch.bfloat16)])
def test_answers_are_written_in_fp32_unless_bf16_is_asked_for(settings, dtype):
    models, _ = hosted(scoring="generate", **settings)
    assert models.models["model"].model.dtype == dtype and not models.margins()


def test_a_large_model_stays_in_bf16(monkeypatch):
    monkeypatch.setattr("evoray.models.precision.MOST_PARAMETERS", 10**6)
    models, _ = hosted()
    assert models.models["model"].model.dtype == torch.bfloat16 and not models.margins()


@pytest.mark.parametrize("name", [T5, pytest.param(CHAT, marks=pytest.mark.long)])
def test_close_calls_get_the_answers_of_fp32_with_offsets_and_without(name):
    models, data = hosted(**{"model.name": name})
    genome, rows = models.spec.starts()[0], data.splits["validation"][:24]
    asked = "model", chat_prompt_of(genome), rows, 8, {}
    settled, exact = models.answer(*asked), models.answer_in_fp32(*asked)
    assert [each.text for each in settled] == [each.text for each in exact]
    errors = [abs(a.logprobs["billing"] - b.logprobs["billing"]) for a, b in zip(settled, exact, strict=True)]
    assert max(errors) > 0.01

    async def call(method, *arguments):
        return method(models, *arguments)

    async def call_of_size(size, *arguments):
        return await call(*arguments)

    actors = SimpleNamespace(call=call, call_of_size=call_of_size)
    backend = InActors(models.spec, "model", gateway_of(Journal(":memory:")), actors, False)
    evaluator = PromptEvaluator(models.spec, data, backend, Grader(models.spec, data, ["accuracy"]))
    outcomes = asyncio.run(evaluator.evaluate(genome, rows))
    # These offsets leave one row's labels all but tied, which is far finer than bf16.
    row = errors.index(max(errors))
    for label in data.labels:
        bias = {each: 0.005 * (each == label) - value for each, value in exact[row].logprobs.items()}
        assert asyncio.run(evaluator.with_bias(genome, outcomes, rows, bias))[row].answer == label
