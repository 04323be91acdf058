"""Optimising the instructions of a DSPy program. It needs the extra: `pip install '.[dspy]'`."""

import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# DSPy would fetch a price list from the internet, but evoray uses the spec's prices.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")

import dspy
from dspy import lm15

from evoray import api
from evoray.data.cells import cell
from evoray.errors import InputError
from evoray.search.candidates import digest
from evoray.spec.fields import local_path
from evoray.storage.folder import SPEC

Metric = Callable[..., Any]


def optimize(
    program: dspy.Module,
    examples: Sequence[dspy.Example],
    metric: Metric,
    settings: Mapping[str, Any],
    *,
    out: api.Folder,
    quiet: bool = False,
) -> dspy.Module:
    """A copy of the program with the recommended instructions. `settings` are overrides of the `prompt` recipe.

    `metric(example, prediction)` returns a score, or a `dspy.Prediction` of `score` and `feedback`. The examples are
    split as a table's rows are. If `out` holds a run already, that one is resumed.
    """
    parts = {name: predictor.signature.instructions for name, predictor in program.named_predictors()}
    if not parts or not examples or not all(each._input_keys for each in examples):
        raise InputError("Expected a program with a predictor, and examples whose inputs `with_inputs` has named.")
    inputs = list(examples[0].inputs().keys())
    rows = [{name: each.get(name) for name in inputs} | {"expected": _text(each.labels())} for each in examples]
    by_row = {tuple(map(cell, row.values())): example for row, example in zip(rows, examples, strict=True)}

    program = with_parts(program, parts)
    for _, module in program.named_sub_modules():
        module.history = []  # The calls that it has made so far would be part of the run's fingerprint.
    adapter = dspy.settings.adapter  # One that the caller has set in a context would not reach the rows' threads.

    def pipeline(texts: dict[str, str], block: list[dict[str, str]], ask: Callable[..., str]) -> list[dict[str, Any]]:
        candidate = with_parts(program, texts)
        # Every predictor has to call through evoray, also one that has a model of its own.
        candidate.set_lm(lm := dspy.BaseLM("evoray", cache=False, num_retries=0, engine=_Engine(ask)))
        with dspy.context(lm=lm, adapter=adapter, disable_history=True):
            found = [by_row[tuple(row[name] for name in (*inputs, "expected"))] for row in block]
            return [_scored(metric, example, candidate(**example.inputs())) for example in found]

    pipeline.__qualname__ = f"optimize<{digest(list(by_row))[:12]}>"
    # A run's fingerprint reads a function's attributes, and so covers the fields and the demos of each predictor.
    vars(pipeline)["predictors"] = [
        (each.signature.dump_state(), list(map(dict, each.demos))) for each in program.predictors()
    ]
    if (spec := local_path(out) / SPEC).exists():
        if pipeline.__qualname__ not in spec.read_text(encoding="utf-8"):
            raise InputError(f"{out} holds a run on other examples. Choose another folder as `out`.")
        result = api.resume(out, {**settings, "pipeline": pipeline, "parts": parts}, quiet=quiet)
    else:
        with TemporaryDirectory() as folder:
            (table := Path(folder, "examples.jsonl")).write_text(
                "".join(f"{json.dumps(r, default=str)}\n" for r in rows)
            )
            data = {"data.path": table, "data.inputs": inputs, "data.target": "expected", "data.task": "text"}
            result = api.run("prompt", {**settings, **data, "pipeline": pipeline, "parts": parts}, out=out, quiet=quiet)
    return with_parts(program, result.best.parts or parts)


def with_parts(program: dspy.Module, parts: Mapping[str, str]) -> dspy.Module:
    """A copy of the program with these instructions, such as the `parts` of any member of the front."""
    copy = program.deepcopy()
    for name, predictor in copy.named_predictors():
        predictor.signature = predictor.signature.with_instructions(parts[name])
    return copy


class _Engine:
    """What DSPy's language model calls in place of a provider."""

    def __init__(self, ask: Callable[..., str]) -> None:
        self.ask = ask

    def complete(self, request: lm15.Request) -> lm15.Response:
        turns = [(message.role, message.parts) for message in request.messages]
        if request.system:
            turns.insert(0, ("system", request.system))
        messages = [
            {"role": role, "content": parts if isinstance(parts, str) else "".join(part.text for part in parts)}
            for role, parts in turns
        ]
        text = self.ask(messages, max_tokens=request.config.max_tokens, temperature=request.config.temperature or 0)
        message = lm15.Message.assistant([lm15.TextPart(text)])
        return lm15.Response(id=None, model="evoray", message=message, finish_reason="stop", usage=lm15.Usage())


def _scored(metric: Metric, example: dspy.Example, prediction: dspy.Prediction) -> dict[str, Any]:
    """A metric that was written for GEPA also takes a trace, and the name and the trace of a predictor."""
    parameters = inspect.signature(metric).parameters.values()
    needed = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
    verdict = metric(example, prediction, *[None] * (needed - 2))
    score, feedback = (
        (verdict.score, verdict.get("feedback")) if isinstance(verdict, dspy.Prediction) else (verdict, "")
    )
    return {"score": score, "feedback": feedback, "answer": _text(prediction)}


def _text(fields: dspy.Example) -> str:
    return "; ".join(f"{name}: {cell(value)}" for name, value in fields.items()) or "not given"
