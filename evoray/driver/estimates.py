"""What a run is likely to spend, before its first call, and whether its budget is enough to begin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from evoray.data.dataset import Dataset
from evoray.errors import InputError
from evoray.llm.budget import Spend
from evoray.llm.chat import rough_tokens
from evoray.llm.meter import cost, least_minutes
from evoray.prompts.instruction import Instruction, render
from evoray.prompts.task import WORKING_TOKENS
from evoray.report.text import dollars
from evoray.search.racing import BLOCK_ROWS
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import MopoSpec
from evoray.spec.prompt import PromptSpec
from evoray.spec.text import TaskSpec, TextSpec

OPERATOR_TOKENS, JUDGE_TOKENS, CHAT_TOKENS = 250, 70, 8
"""What the worked turns, the judge's question and a chat template add to a call."""
FRONT = 6
"""A usual size."""
GROWTH = 3
"""How much longer than the start's the prompts may be on average, with examples in them."""


@dataclass(frozen=True)
class Estimate:
    least: Spend
    """For the founders, one generation, and the test of one member beside the start."""
    low: Spend
    high: Spend


def confirmation_rows(spec: TaskSpec, data: Dataset) -> int:
    """The most rows that the confirmation scores: for the start and the best, and with a tolerance two cheaper ones."""
    return len(data.splits["confirmation"]) * (4 if spec.tolerance else 2)


def judging(spec: PromptSpec, tokens: float) -> Spend:
    """Of one row."""
    return cost(spec.judge, tokens + JUDGE_TOKENS, 2) * len(set(spec.rubrics).intersection(spec.measured()))


def of_prompt(spec: PromptSpec, data: Dataset) -> Estimate:
    """From every child losing its race at once, to none losing it and prompts that grow."""
    validation, test = (len(data.splits[split]) for split in ("validation", "test"))
    row = Spend() if spec.pipeline else _row(spec, data) + judging(spec, _row(spec, data).tokens)
    grown = Spend(row.calls, row.tokens * GROWTH, row.usd * GROWTH) if spec.examples else row
    start, size, raced = row * validation * len(spec.instructions), spec.population, min(BLOCK_ROWS, validation)
    quick = (row * (raced if spec.racing else validation) + operating(spec) * 0.5) * size
    slow = (grown * (validation + BLOCK_ROWS / 2) + operating(spec) * 2) * size
    confirmed = confirmation_rows(spec, data)
    first = (quick + row * (validation - raced) * spec.racing + row * (test * 2 + confirmed)) * min(1, spec.generations)
    return Estimate(
        start + first + row * test * 2,
        start + quick * spec.generations + row * test * 2,
        start + slow * spec.generations + grown * (test + (test * FRONT + confirmed) * bool(spec.generations)),
    )


def of_instoptima(spec: InstOptimaSpec, data: Dataset) -> Estimate:
    validation, test = (len(data.splits[split]) for split in ("validation", "test"))
    row = Spend() if spec.model.embedded else _row(spec, data)
    generation = (row * validation + operating(spec)) * spec.population
    whole = generation * (spec.generations + 1) + row * test * (1 + min(FRONT, spec.population))
    confirming = row * confirmation_rows(spec, data)
    high = Spend(whole.calls * 1.2, whole.tokens * GROWTH, whole.usd * GROWTH) + confirming
    return Estimate(generation * (1 + min(1, spec.generations)) + confirming + row * test * 2, whole, high)


def of_mopo(spec: MopoSpec, finalists: int, limit: int) -> Estimate:
    """`limit` is that of a text's tokens."""
    rubrics = len(set(spec.rubrics).intersection(spec.objectives))
    text = cost(spec.model, fmean(map(rough_tokens, spec.instructions)) + CHAT_TOKENS, limit / 2)
    each = (text + cost(spec.judge, limit / 2 + JUDGE_TOKENS, 2) * rubrics) * len(spec.conditions)
    start = each * spec.texts * len(spec.instructions)
    generation = (each * spec.texts + operating(spec) * ("operator" in spec.roles())) * (spec.offspring or 0)
    search, fresh = start + generation * spec.generations, each * spec.final_texts
    high = search + fresh * (2 * finalists + 4)
    least = start + generation * min(1, spec.generations) + fresh * (finalists + 6)
    return Estimate(least, search + fresh * (spec.population + 2), Spend(high.calls, high.tokens * 2, high.usd * 2))


def of_test(spec: PromptSpec | InstOptimaSpec, data: Dataset, prompts: Sequence[str]) -> Spend:
    rows = [_row(spec, data, text, "test") for text in prompts]
    if isinstance(spec, PromptSpec):
        rows = [row + judging(spec, row.tokens) for row in rows if not spec.pipeline]
    return sum(rows, Spend()) * len(data.splits["test"])


def told(estimate: Estimate, spec: TextSpec) -> str:
    """The estimate in words, unless the budget is too small."""
    least = estimate.least + Spend(minutes=least_minutes(spec.model, estimate.least))
    for unit, cap in spec.budget.given().items():
        if (needed := getattr(least, unit)) > cap:
            amount = dollars(needed) if unit == "usd" else f"{math.ceil(needed):,} {unit}"
            raise InputError(
                f"budget.{unit}={cap:g} is too small: the start, one generation and the final test need about "
                f"{amount}.\nRaise it, or lower population or the rows that are scored (data.limit)."
            )
    return spending(estimate.low, estimate.high, spec)


def spending(low: Spend, high: Spend, spec: TextSpec) -> str:
    def span(unit: str, form: Callable[[float], str] = "{:,.0f}".format) -> str:
        return f"{'about' if low == high else f'{form(getattr(low, unit))} to'} {form(getattr(high, unit))}"

    words, caps = f"Estimate: {span('calls')} calls, and {span('tokens')} tokens", spec.budget.given()
    words += f", for {span('usd', dollars)}." if high.usd else "."
    if caps:
        return f"{words} The run keeps within {', '.join(f'budget.{unit}={cap:g}' for unit, cap in caps.items())}."
    paid = any(model.base_url for model in spec.roles().values())
    return words + " There is no cap: budget.calls, .tokens, .usd or .minutes sets one." * paid


def _row(spec: TaskSpec, data: Dataset, prompt: str = "", split: str = "validation") -> Spend:
    rows, start = data.splits[split][:200], Instruction(prompt or spec.instructions[0])
    answer = fmean(rough_tokens(row[data.target]) for row in rows) + 1
    working = WORKING_TOKENS / 4 if spec.match == "number" else 0
    read = fmean(rough_tokens(render(start, row, data)) for row in rows) + CHAT_TOKENS
    return cost(spec.model, read, min(max(answer, working), spec.model.max_tokens or math.inf))


def operating(spec: TextSpec) -> Spend:
    instruction = rough_tokens(spec.instructions[0])
    return cost(spec.operator, OPERATOR_TOKENS + instruction, 20 + instruction)
