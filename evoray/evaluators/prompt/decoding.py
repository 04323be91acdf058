"""How the task's model is asked: what a call is likely to cost, and the settings that an export repeats."""

import math
from statistics import fmean
from typing import Any

from evoray.backends.chat import MIN_P, as_fields, limit_name, one_of, rough_tokens
from evoray.backends.gateway import Gateway
from evoray.backends.limits import recorded_limit
from evoray.backends.meter import cost
from evoray.data.dataset import NO_TARGET, Dataset
from evoray.evaluators.comparison import MOST_CALLS
from evoray.matching.extraction import rules_of
from evoray.matching.metrics import answer_metrics, further_metrics
from evoray.prompts.genome import chat_prompt_of, prompt_of, transcript
from evoray.prompts.instruction import filling_rules, solved
from evoray.prompts.spec import PromptTask
from evoray.prompts.task import WORKED, WORKING_TOKENS, answer_tokens, is_open_ended, match_of
from evoray.search.budget import Spend
from evoray.spec.language_model import NO_THINKING, Model
from evoray.spec.text import TaskSpec, TextSpec

OPERATOR_TOKENS, JUDGE_TOKENS, CHAT_TOKENS = 250, 70, 8
"""The tokens that an operator's worked turns, the judge's question and a chat template add to a call."""


def row_estimate(spec: TaskSpec, data: Dataset) -> Spend:
    """The estimated tokens and dollars for scoring one row with the start."""
    rows, start = data.splits["validation"][:200], prompt_of(spec.starts()[0])
    working = WORKING_TOKENS / 4 if spec.match in WORKED or is_open_ended(spec, data) else 0
    answer = max(fmean(rough_tokens(row[data.target]) for row in rows) + 1, working)
    read = rough_tokens(start.text(data)) + fmean(rough_tokens(solved(row, data)) for row in rows) + CHAT_TOKENS
    read += len(as_fields(spec.request_fields({}))) // 4
    return cost(spec.model, read, min(answer, spec.model.max_tokens or math.inf))


def rating_estimate(judge: Model, tokens: float) -> Spend:
    """The estimated tokens and dollars for rating a text of so many tokens."""
    return cost(judge, tokens + JUDGE_TOKENS, 2)


def operator_estimate(spec: TextSpec) -> Spend:
    """The estimated tokens and dollars for one call to the operator."""
    if "operator" not in spec.roles():
        return Spend()
    instruction = rough_tokens(str(spec.starts()[0]))
    return cost(spec.operator, OPERATOR_TOKENS + instruction, 20 + instruction)


def limit_fact(role: str) -> str:
    """The name under which the journal has the limit that an embedded task model's replies begin with."""
    return "max_tokens" if role == "model" else f"max_tokens of {role}"


def task_decoding(spec: TaskSpec, data: Dataset, gateway: Gateway, role: str = "model") -> dict[str, Any]:
    rules = filling_rules(data, omits_lines="definition" in spec.starts()[0])
    if spec.scoring == "labels":
        rules = {"likeliest_of": list(data.labels)} | rules
        if spec.model.embedded:
            return {"model": spec.model.name} | rules
    limit = gateway.record.fact(limit_fact(role)) or answer_tokens(spec, data)
    asked = decoding(spec.model, gateway, limit, role, temperature=0.0, seed=spec.seed)
    if spec.scoring == "labels":
        asked["request"] = gateway.logprobs(role) | one_of(spec.choices(data.labels)) | asked["request"]
        if not (spec.model.max_tokens or spec.model.limit_in_body or recorded_limit(gateway.record, role)):
            asked["first_token"] = {limit_name(gateway.unsent(role)): 1}
    if data.tools:
        return asked | rules | {"returns_calls": True}
    return asked | rules | {"answer": rules_of(_kind_of_answer(spec, data), data)}


def _kind_of_answer(spec: TaskSpec, data: Dataset) -> str:
    """The user's own metric, a judge and ROUGE score a reply's whole text, and not an answer that is found in it."""
    match, objectives = match_of(spec, data), getattr(spec, "objectives", ())
    known = (*answer_metrics(match), *further_metrics(match, data))
    is_matched = any(name in known or (name == "performance" and match != "exact") for name in objectives)
    return match if is_matched else "text"


def decoding(model: Model, gateway: Gateway, limit: int, role: str = "model", **sampling: float) -> dict[str, Any]:
    """The body of an endpoint's request without its messages, or the arguments of transformers' `generate`."""
    limit = model.max_tokens or max(limit, recorded_limit(gateway.record, role))
    if not model.embedded:
        unsent = gateway.unsent(role)
        body = {"model": model.name} | ({} if model.limit_in_body else {limit_name(unsent): limit})
        sent = {name: value for name, value in sampling.items() if name not in unsent}
        key = {"api_key_env": model.key_variable} if model.key_variable else {}
        served = {"vllm_arguments": [*NO_THINKING, *model.server.arguments]} if model.serve == "vllm" else {}
        return {"base_url": model.base_url, **key, **served, "request": body | sent | model.extra_body}
    sampled = {"do_sample": True, "temperature": sampling["temperature"], "min_p": MIN_P, "top_k": 0, "top_p": 1.0}
    return {"model": model.name, "generate": greedy(limit) | (sampled if sampling["temperature"] else {})}


def greedy(limit: int) -> dict[str, Any]:
    """The arguments with which transformers' `generate` always takes the likeliest token, up to `limit` of them."""
    return {"max_new_tokens": limit, "do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}


def ratings_of(spec: PromptTask, tokens: float) -> Spend:
    """The estimated tokens and dollars for all of the judge's ratings of one row."""
    if spec.data.target == NO_TARGET:
        return cost(spec.judge, 2 * (tokens + JUDGE_TOKENS), 40) * (MOST_CALLS * len(spec.judged()))
    return rating_estimate(spec.judge, tokens) * len(spec.judged())


def first_prompt(spec: TaskSpec, data: Dataset) -> str:
    if not spec.scoring:
        return ""
    chat = chat_prompt_of(spec.starts()[0]).chat(data.splits["train"][0], data)
    return f"A prompt:\n\n{transcript(chat) if len(chat) > 1 else chat[0][1]}"
