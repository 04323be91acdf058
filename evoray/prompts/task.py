"""What the searches for an instruction infer from the spec and the rows."""

import re
from collections.abc import Sequence
from typing import TypeVar

from evoray.data.cells import folded, structure_in
from evoray.data.dataset import Dataset
from evoray.data.layouts import NO_ANSWER
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.matching.maths import final_answer, is_formula, quantity_of
from evoray.matching.queries import is_query
from evoray.spec.text import TaskSpec

Spec = TypeVar("Spec", bound=TaskSpec)
LEADS = ("Answer with one of these:", "Choose from:", "Options:")
MANY_LABELS = 12
"""The most labels that a sentence lists."""
WORKING_TOKENS = 512
"""The tokens that a model gets for the steps that lead to a number."""
WORKED = ("number", "math")
"""The kinds of answer that a model works out in steps."""
SAMPLE = 200
"""How many true answers are parsed to tell formulas and queries from text."""


def resolve_task(spec: Spec, data: Dataset) -> Spec:
    """Check the spec against its data, and write down the columns, the way of matching and the start."""
    match = spec.match or _inferred_match(data)
    scoring = spec.scoring or ("labels" if match == "label" and spec.is_embedded() else "generate")
    if not data.labels and (match == "label" or scoring == "labels"):
        raise InputError(f"Labels are expected, but {data.target!r} holds free text. Set data.task=classification.")
    answers = (answer for rows in data.splits.values() for row in rows for answer in data.accepted(row))
    if match == "number" and (odd := [each for each in answers if not quantity_of(each)]):
        raise InputError(f"Numbers are expected in {data.target!r}, which also has {listed(odd, 3)}. Set match=math.")
    if match == "json" and (odd := [each for each in answers if structure_in(each) is None]):
        raise InputError(f"JSON is expected in {data.target!r}, which also has {listed(odd, 3)}. Set match=exact.")
    if data.joined and match != "json":
        raise InputError(f"match={match}: several columns in data.target are answered as JSON. Leave match out.")
    starts = [with_single_braces(text, data) for text in spec.instructions]
    starts += [] if spec.starts() else [written_start(data, match, scoring)]
    return with_columns(spec, data).model_copy(update={"match": match, "scoring": scoring, "instructions": starts})


def with_columns(spec: Spec, data: Dataset) -> Spec:
    kind = "classification" if data.labels else "text"
    inferred = {"inputs": list(data.inputs), "target": data.named_target, "task": kind}
    return spec.model_copy(update={"data": spec.data.model_copy(update=inferred)})


def match_of(spec: TaskSpec, data: Dataset) -> str:
    return spec.match or ("label" if data.labels else "exact")


def is_open_ended(spec: TaskSpec, data: Dataset) -> bool:
    """Whether replies are free text with nothing to match. An `agreement` matches them with the start's labels."""
    return not (data.has_answers or getattr(spec, "agreement", None))


def answer_tokens(spec: TaskSpec, data: Dataset) -> int:
    """The limit that a reply begins with: room for about twice the longest known answer."""
    longest = max(len(row[data.target]) for row in data.splits["train"])
    if data.tools or is_open_ended(spec, data):
        return WORKING_TOKENS + longest // 2
    return WORKING_TOKENS if spec.match in WORKED else 16 + longest // 2


def with_single_braces(text: str, data: Dataset) -> str:
    """`{{text}}` and `{{ text }}`, as template engines write them, are the placeholder `{text}` of an input."""
    inputs = {folded(column): f"{{{column}}}" for column in data.inputs}
    return re.sub(r"\{\{([^{}\n]{1,200})\}\}", lambda slot: inputs.get(folded(slot[1]), slot[0]), text)


def label_list(labels: Sequence[str], lead: str = LEADS[0]) -> str:
    return f"\n{lead} {', '.join(labels)}."


def written_start(data: Dataset, match: str | None, scoring: str | None) -> str:
    """A plain instruction from the columns and labels, which asks for the answer alone.

    A long list of labels stands apart, where no operator has to copy it. Label scoring can do without.
    """
    *inputs, target = (data.title(column).replace("_", " ") for column in (*data.inputs, data.target))
    read, labels = " and the ".join(inputs), data.labels
    if data.options:
        name = "number" if data.first_option.isdigit() else "letter"
        task = f"Choose the right option. Reply with its {name} alone."
    elif data.set_labels:
        task = f"Name all that apply to the {read}, of {', '.join(data.set_labels)}. Reply with a JSON list alone."
    elif 0 < len(labels) <= MANY_LABELS:
        task = f"Classify the {read} as {', '.join(labels[:-1])} or {labels[-1]}. Reply with the label alone."
    else:
        forms = {"label": "the label", "number": "the number", "set": "a JSON list", "json": _json_form(data)}
        forms |= {"math": "the final answer", "sql": "the SQL"}
        task = f"Write the {target} for the {read}. Reply with {forms.get(match or '', f'the {target}')} alone."
        if labels and scoring != "labels":
            task += label_list(labels)
        if data.scale:
            task += f" It lies between {data.scale[0]:g} and {data.scale[1]:g}."
        if data.lists == "any" and any(data.accepted(row) == [NO_ANSWER] for row in data.splits["train"]):
            task += f" If there is none, reply {NO_ANSWER}."
        few = {name: each for name, each in data.fields.items() if match == "json" and 0 < len(each) <= MANY_LABELS}
        task += "".join(f" {name} is one of {', '.join(each)}." for name, each in few.items())
    return f"{data.system}\n{task}".lstrip()


def _inferred_match(data: Dataset) -> str:
    if data.labels or data.lists == "all":
        return "label" if data.labels else "set"
    answers = [answer for row in data.splits["train"] for answer in data.accepted(row)]
    if data.options:
        return "exact"
    if all(structure_in(each) is not None for each in answers):
        return "json"
    sample = answers[:: 1 + len(answers) // SAMPLE]
    if sum(map(is_query, sample)) > len(sample) / 2:
        return "sql"
    if sum(bool(quantity_of(each)) or is_formula(each) for each in sample) <= len(sample) / 2:
        return "exact"
    everything = (answer for rows in data.splits.values() for row in rows for answer in data.accepted(row))
    return "number" if all(quantity_of(each) and "\\" not in final_answer(each) for each in everything) else "math"


def _json_form(data: Dataset) -> str:
    return f"a JSON object of {', '.join(data.fields)}" if data.fields else "JSON"
