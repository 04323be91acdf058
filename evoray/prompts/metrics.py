"""From a model's answers to the metrics of a split."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, mode
from types import SimpleNamespace

import numpy as np

from evoray.data.dataset import Dataset
from evoray.data.metrics import LABEL_METRICS, label_columns, label_metrics
from evoray.llm.chat import NO_ROOM, Reply
from evoray.prompts.matching import match_label
from evoray.prompts.replies import without_thoughts
from evoray.search.evidence import worst
from evoray.search.interfaces import Score

TEXT_METRICS = ("rouge1", "rouge2", "rougeL")
LEAST_SUM = 1e-3
"""Keeps `performance` finite where every metric is 0."""
WORDS = SimpleNamespace(tokenize=lambda text: re.findall(r"[^\W_]+", text.lower()))
"""rouge-score's own tokenizer drops every letter outside a to z."""


def metric_names(data: Dataset) -> tuple[str, ...]:
    return LABEL_METRICS if data.labels else TEXT_METRICS


def answer_tokens(data: Dataset) -> int:
    """Room for about twice the longest known answer."""
    return 16 + max(len(row[data.target]) for row in data.splits["train"]) // 2


def judge(replies: Sequence[Reply], data: Dataset, split: str, caveats: Mapping[str, int]) -> Score:
    """A row with no usable answer counts as wrong, and is named in the caveats.

    Leaving it out would let an instruction win on the few rows that it does get answered.
    """
    replies = [unless_empty(reply, data) for reply in replies]
    counts = Counter(caveats) + Counter(f"unanswered: {reply.failure}" for reply in replies if reply.failure)
    if all(reply.failure for reply in replies):
        return Score(error=f"no row was answered: {mode(reply.failure for reply in replies)}")
    truth = [row[data.target] for row in data.splits[split]]
    given = ["" if reply.failure else without_thoughts(reply.text) for reply in replies]
    if data.labels:
        answers = [match_label(answer, data.labels) or "" for answer in given]
        unmatched = (not answer and not reply.failure for answer, reply in zip(answers, replies, strict=True))
        counts["answered with no label"] = sum(unmatched)
        values = label_metrics(truth, answers)
        columns = {name: each.tolist() for name, each in label_columns(np.array(truth), np.array(answers)).items()}
    else:
        counts["answer cut off"] = sum(reply.cut_off and not reply.failure for reply in replies)
        rows = list(map(rouge, truth, given))
        columns = {name: [row[name] for row in rows] for name in TEXT_METRICS}
        values = {name: fmean(column) for name, column in columns.items()}
    # InstOptima, section 2.2.2: the reciprocal of the metrics' sum, so lower is better.
    values["performance"] = 1 / max(sum(values.values()), LEAST_SUM)
    mistakes = [["", place, given[place]] for place in worst(columns[metric_names(data)[0]])]
    details: dict[str, object] = {"columns": columns} if split == "test" else {"mistakes": mistakes}
    return Score(values, len(truth), dict(+counts), details=details)


def unless_empty(reply: Reply, data: Dataset) -> Reply:
    """Among labels, an empty answer is counted with the others that name none."""
    if without_thoughts(reply.text):
        return reply
    if reply.cut_off:
        return Reply(failure=NO_ROOM)
    return reply if data.labels else Reply(failure=reply.failure or "empty reply")


def rouge(truth: str, answer: str) -> dict[str, float]:
    from rouge_score.rouge_scorer import RougeScorer

    return {
        name: each.fmeasure for name, each in RougeScorer(TEXT_METRICS, tokenizer=WORDS).score(truth, answer).items()
    }
