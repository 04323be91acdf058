"""From a prompt's judged texts to its score (section 3.4)."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import chain, pairwise
from statistics import fmean

import numpy as np
from sacrebleu import BLEU

from evoray.data.scripts import spaced, words_of
from evoray.search.candidates import Score
from evoray.search.evidence import of_strata

QUORUM = 0.6
"""The share of a condition's texts that a mean is taken over at the least. Those that are missing count as 0."""
WORD = re.compile(r"\w+")

_bleu = BLEU(lowercase=True, effective_order=True)


@dataclass(frozen=True)
class Text:
    condition: str
    text: str
    filtered: bool = False
    values: Mapping[str, float | None] = field(default_factory=dict)
    """Each objective from 0 to 1, or None where a judge gave no rating. A filtered or missing text has none."""
    failures: Sequence[str] = ()
    """Why the text, or a rating of it, is missing."""
    unanswered: bool = False
    """A server gave no text or no rating, which says nothing of the prompt. The text does not count at all."""


def is_echo(text: str, prompt: str, limit: float) -> bool:
    """Whether a text only repeats its prompt (footnote 5), or has no word at all."""
    return not WORD.search(text) or _bleu.sentence_score(spaced(text), [spaced(prompt)]).score > 100 * limit + 1e-9


def masked(text: str, globs: Sequence[str]) -> str:
    """Replace the words that match the globs with dots. A glob of several words masks each of them."""
    # In a script without spaces, a condition stands inside a longer run of letters.
    for glob in (each.strip("*") for each in globs if spaced(each) != each):
        text = text.replace(glob, " ... ")
    words = [word for glob in globs for word in re.findall(r"(?:\[[^]]*]|[\w*?])+", glob.casefold())]
    return WORD.sub(lambda m: "..." if any(fnmatchcase(m[0].casefold(), word) for word in words) else m[0], text)


def diversity(texts: Sequence[str]) -> float:
    """The share of word pairs that are distinct. Five copies of one text have 0.2."""
    pairs = [pair for text in texts for pair in pairwise(["", *words_of(text)])]
    return len(set(pairs)) / len(pairs) if pairs else 0.0


def score_of(texts: Sequence[Text], names: Sequence[str], objectives: Sequence[str]) -> Score:
    """Each condition weighs the same. A refusal may depend on the prompt, so it lowers a score as an echo does."""
    caveats = Counter(reason for text in texts for reason in text.failures)
    sample, texts = texts, [text for text in texts if not text.unanswered]
    if len(texts) < len(sample) / 2 or len({text.condition for text in texts}) < len({t.condition for t in sample}):
        return Score(error=caveats.most_common(1)[0][0])
    if any(all(not text.filtered and text.values.get(name) is None for text in texts) for name in names):
        return Score(error=caveats.most_common(1)[0][0])
    groups = {each.condition: [text for text in texts if text.condition == each.condition] for each in texts}
    table = {condition: {name: _mean(group, name) for name in names} for condition, group in groups.items()}
    values = {name: fmean(row[name] for row in table.values()) for name in names}
    values |= {
        "mean": fmean(values[name] for name in objectives),
        "filtered": fmean(not text.values for text in texts),
        "diversity": fmean(diversity([text.text for text in group if text.values]) for group in groups.values()),
    }
    details = {"conditions": table, "texts": list(map(asdict, sample))}
    unanswered = [place for place, text in enumerate(sample) if text.unanswered]
    return Score(values, len(sample), dict(caveats), details=details, unanswered=unanswered)


def with_columns(score: Score, objectives: Sequence[str]) -> Score:
    """With a value for each text, from which the intervals follow. They take the number of kept texts as fixed."""
    texts, columns = [Text(**each) for each in score.details["texts"]], {}
    groups = [[text for text in texts if text.condition == each] for each in sorted(score.details["conditions"])]
    for name in objectives:
        strata = []
        for group in groups:
            values = np.array([None if text.unanswered else text.values.get(name) for text in group], dtype=float)
            answered = [text for text in group if not text.unanswered]
            known = values[~np.isnan(values)]
            gaps = np.nan_to_num(values - (known.mean() if len(known) else 0))
            counted = max(len(known), math.ceil(QUORUM * len(answered)))
            strata.append(_mean(answered, name) + gaps * len(group) / counted)
        columns[name] = of_strata(strata)
    details = {**score.details, "columns": {"mean": np.mean([*columns.values()], 0)} | columns}
    unanswered = [place for place, text in enumerate(chain(*groups)) if text.unanswered]
    return replace(score, details=details, unanswered=unanswered)


def _mean(texts: Sequence[Text], name: str) -> float:
    known = [value for text in texts if (value := text.values.get(name)) is not None]
    return sum(known) / max(len(known), math.ceil(QUORUM * len(texts)))
