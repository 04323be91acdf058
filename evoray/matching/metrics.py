"""The metrics that each kind of answer has."""

from statistics import median
from types import SimpleNamespace

from evoray.data.dataset import Dataset
from evoray.data.scripts import word_count, words_of
from evoray.search.metrics import LABEL_METRICS

ROUGES = ("rouge1", "rouge2", "rougeL")
TEXT_METRICS = ROUGES
"""The metrics that any text answer has, which `text_metrics` computes."""
CODE_SIGNS, CODE_SHARE = frozenset("(){}[]<>=_|*/\\$;"), 0.04
"""Texts with more than this share of such characters are code or queries, and not prose."""
WORDS = SimpleNamespace(tokenize=words_of)
"""rouge-score's own tokenizer drops every letter outside a to z."""


def answer_metrics(match: str | None) -> tuple[str, ...]:
    """The metrics that follow from matching an answer. They are macro averages for labels, and per row for sets."""
    return LABEL_METRICS if match in ("label", "set") else ("accuracy",)


def default_metric(match: str | None, data: Dataset) -> str:
    """The metric for an inferred way of matching. Code that shares most words with the true answer is still wrong."""
    if data.scale:
        return "closeness"
    answers = [data.accepted(row)[0] for row in data.splits["train"]]
    if match != "exact" or data.options or median(map(word_count, answers)) <= 3:
        return "accuracy"
    is_code = median(sum(map(CODE_SIGNS.__contains__, each)) / (len(each) or 1) for each in answers) > CODE_SHARE
    return "accuracy" if is_code else "rougeL"


def further_metrics(match: str | None, data: Dataset) -> list[str]:
    """The metrics that a rating or a JSON answer has in addition to `accuracy`."""
    if match != "json":
        return ["closeness"] if data.scale and match == "number" else []
    if all(row[data.target].startswith("[") for rows in data.splits.values() for row in rows):
        return ["validity", *LABEL_METRICS[1:]]
    by_field = [*(f"{name}_accuracy" for name in data.fields), *(f"{name}_f1" for name in data.list_fields)]
    return ["validity", *(["fields", *by_field] if data.fields else [])]


def text_metrics(accepted: list[str], answer: str) -> dict[str, float]:
    """The ROUGE F-measures, each against the accepted answer that scores highest."""
    from rouge_score.rouge_scorer import RougeScorer

    scores = RougeScorer(ROUGES, tokenizer=WORDS).score_multi(accepted, answer)
    return {name: each.fmeasure for name, each in scores.items()}
