"""How the task's model is asked: what a call is likely to cost, and the settings that an export repeats."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from evoray.data.dataset import Dataset
from evoray.endpoints.chat import MIN_P, Reply, limit_name, rough_tokens
from evoray.endpoints.gateway import Gateway
from evoray.endpoints.limits import record_limit, recorded_limit
from evoray.endpoints.meter import cost
from evoray.prompts.instruction import Instruction, filling_rules, render
from evoray.prompts.task import WORKING_TOKENS, answer_tokens
from evoray.search.budget import Spend
from evoray.spec.language_model import Model
from evoray.spec.text import TaskSpec, TextSpec

OPERATOR_TOKENS, JUDGE_TOKENS, CHAT_TOKENS = 250, 70, 8
"""The tokens that an operator's worked turns, the judge's question and a chat template add to a call."""


def row_estimate(spec: TaskSpec, data: Dataset) -> Spend:
    """The estimated tokens and dollars for scoring one row with the start."""
    rows, start = data.splits["validation"][:200], Instruction(spec.instructions[0])
    working = WORKING_TOKENS / 4 if spec.match == "number" else 0
    answer = max(fmean(rough_tokens(row[data.target]) for row in rows) + 1, working)
    read = fmean(rough_tokens(render(start, row, data)) for row in rows) + CHAT_TOKENS
    return cost(spec.model, read, min(answer, spec.model.max_tokens or math.inf))


def rating_estimate(judge: Model, tokens: float) -> Spend:
    """The estimated tokens and dollars for rating a text of so many tokens."""
    return cost(judge, tokens + JUDGE_TOKENS, 2)


def birth_estimate(spec: TextSpec) -> Spend:
    """The estimated tokens and dollars for one call to the operator."""
    instruction = rough_tokens(spec.instructions[0])
    return cost(spec.operator, OPERATOR_TOKENS + instruction, 20 + instruction) * ("operator" in spec.roles())


def record_lengths(gateway: Gateway, replies: Sequence[Reply]) -> None:
    """Record the longest whole reply of an embedded model, for which an export has to leave room."""
    record_limit(gateway.record, "model", max((each.output_tokens for each in replies if not each.cut_off), default=0))


def task_decoding(spec: TaskSpec, data: Dataset, gateway: Gateway) -> dict[str, Any]:
    if spec.scoring == "labels":
        return {"model": spec.model.name, "likeliest_of": list(data.labels)} | filling_rules(data)
    limit = gateway.record.fact("max_tokens") or answer_tokens(spec, data)
    return decoding(spec.model, gateway, limit, temperature=0.0, seed=spec.seed) | filling_rules(data)


def decoding(model: Model, gateway: Gateway, limit: int, **sampling: float) -> dict[str, Any]:
    """The body of an endpoint's request without its messages, or the arguments of transformers' `generate`."""
    limit = model.max_tokens or max(limit, recorded_limit(gateway.record, "model"))
    if not model.embedded:
        unsent = gateway.unsent("model")
        body = {"model": model.name} | ({} if model.limit_in_body else {limit_name(unsent): limit})
        sent = {name: value for name, value in sampling.items() if name not in unsent}
        return {"base_url": model.base_url, "request": body | sent | model.extra_body}
    sampled = {"do_sample": True, "temperature": sampling["temperature"], "min_p": MIN_P, "top_k": 0, "top_p": 1.0}
    plain = {"max_new_tokens": limit, "do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}
    return {"model": model.name, "generate": plain | (sampled if sampling["temperature"] else {})}
