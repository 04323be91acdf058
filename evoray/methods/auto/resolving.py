"""What an `auto` run infers from its spec and its rows: the encoder, and how many rows a model is asked about."""

import math
from dataclasses import replace

from evoray.data.dataset import Dataset
from evoray.data.roles import with_asked_rows
from evoray.data.scripts import words_of
from evoray.errors import InputError
from evoray.evaluators.prompt import resolving
from evoray.evaluators.prompt.resolving import COSTS
from evoray.evaluators.system.spec import NONE
from evoray.methods.auto.spec import AutoSpec
from evoray.methods.common.prompt_setup import row_costs
from evoray.prompts.earlier import read_earlier, with_members
from evoray.search.budget import Spend
from evoray.search.evidence import CONFIDENCE

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
STOP_WORDS = 0.15
"""Rows count as English if this share of their words are English stop words. Prose has about 0.4."""
EMBEDDED_ROWS, ENDPOINT_ROWS, FEWEST_ROWS = 1000, 500, 10
FITNESS_SHARE = 0.25
"""The most of a budget that the founders may spend, if a search follows."""
USABLE = 0.8
"""The share of a budget that is planned with, since tokens are only estimated."""
AGREEMENT_SHARES = {"lessons": 0.55, "validation": 0.3, "test": 0.15}


def resolved(spec: AutoSpec, data: Dataset) -> AutoSpec:
    if spec.start_from and spec.own_starts() and not spec.inherited:
        raise InputError("start_from gives `auto` its starting prompt, and so does your own. Keep one of them.")
    if "latency" in spec.measured():
        raise InputError("latency: `auto` does not measure it. Use calls or cost, or else `evoray run prompt`.")
    earlier = read_earlier(spec)
    spec = with_members(spec, replace(earlier, genomes=earlier.genomes[:1]))
    if spec.calibrate is None and spec.readout:
        # A readout includes an offset for each label.
        spec = spec.model_copy(update={"calibrate": False})
    spec = _imitating(spec, data) if spec.agreement else resolving.resolve(spec, data)
    if spec.student.enabled and not spec.student.name:
        name = ENGLISH if _is_english(data) else MULTILINGUAL
        if not (has_student(spec, data) or spec.retrieved):
            name = NONE
        spec = spec.model_copy(update={"student": spec.student.model_copy(update={"name": name})})
    return spec


def with_lessons(spec: AutoSpec, data: Dataset) -> Dataset:
    """The data with the train rows that the models are asked about. `spec` is resolved."""
    row, caps = sum(row_costs(spec, data), Spend()), spec.caps()
    rows = USABLE * min((caps[unit] / getattr(row, unit) for unit in caps if getattr(row, unit)), default=math.inf)
    if spec.agreement:
        return _within(spec, with_asked_rows(data, spec.fitness_rows or len(data.splits["train"])), rows)
    usual = EMBEDDED_ROWS if spec.is_embedded() else ENDPOINT_ROWS
    ending = 2 * (len(data.splits["validation"]) + len(data.splits["test"]))
    passes = len(spec.starts()) * (2 if spec.is_embedded() and spec.readout and classifies(spec, data) else 1)
    affordable = max(rows - ending, FITNESS_SHARE * rows) if spec.last_generation == 0 else FITNESS_SHARE * rows
    # A budget is then too small only for the fewest rows, so the least that an error asks for is enough.
    affordable = min(affordable, rows / USABLE - ending)
    data = with_asked_rows(data, spec.fitness_rows or int(max(FEWEST_ROWS, min(usual, affordable / passes))))
    if len(data.splits["lessons"]) < FEWEST_ROWS:
        raise InputError(f"`auto` needs {FEWEST_ROWS} different train rows at the least, and hundreds to gain much.")
    return data


def classifies(spec: AutoSpec, data: Dataset) -> bool:
    return spec.match == "label" and len(data.labels) > 1


def has_student(spec: AutoSpec, data: Dataset) -> bool:
    """The letter of an option means something else in each row, so a student cannot learn it."""
    return spec.student.enabled and (bool(spec.agreement) or (classifies(spec, data) and not data.options))


def _imitating(spec: AutoSpec, data: Dataset) -> AutoSpec:
    if len(spec.starts()) != 1:
        raise InputError(
            "agreement needs one prompt whose answers are to be kept. Give it as instructions or messages."
        )
    if unknown := [name for name in spec.objectives if name not in ("agreement", *COSTS)]:
        raise InputError(f"objectives: rows without answers have no {unknown[0]}. They have agreement and the costs.")
    costs = [name for name in spec.objectives if name in COSTS] or ["cost"]
    spec = resolving.resolve(spec.model_copy(update={"objectives": ["accuracy", *costs]}), data)
    return spec.model_copy(update={"objectives": ["agreement", *costs]})


def _within(spec: AutoSpec, data: Dataset, rows: float) -> Dataset:
    """The data with only as many `rows` as the model can label. What one split cannot use goes to the others."""
    splits, shares = dict(data.splits), dict(AGREEMENT_SHARES)
    for name in sorted(shares, key=lambda name: len(splits[name]) / shares[name]):
        splits[name] = splits[name][: int(min(len(splits[name]), max(2, rows * shares[name] / sum(shares.values()))))]
        rows -= len(splits[name])
        del shares[name]
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log(spec.agreement or 0))
    if len(splits["validation"]) < needed:
        raise InputError(
            f"agreement={spec.agreement} can only be certified on {needed} validation rows or more, and the table and "
            f"the budget give {len(splits['validation'])}. Add rows, raise the budget, or ask for less agreement."
        )
    return replace(data, splits=splits)


def _is_english(data: Dataset) -> bool:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = [word for row in data.splits["train"][:200] for name in data.inputs for word in words_of(row[name][:1000])]
    return sum(word in ENGLISH_STOP_WORDS for word in words) >= STOP_WORDS * len(words)
