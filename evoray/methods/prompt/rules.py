"""Which sentences of a user's prompt are rules that the data cannot test, and which a search therefore has to keep.

No list of words finds every rule on safety, tone or privacy, least of all in every language. So the test is the other
way round: a sentence is kept unless it evidently states the task.
"""

import re

from evoray.data.dataset import Dataset
from evoray.methods.prompt.structure import has_structure, passages
from evoray.prompts.genome import evolving
from evoray.prompts.matching.texts import holds_words
from evoray.search.interfaces import Genome

NORM = re.compile(
    r"(?i)\b(?:never|always|must|(?<!or )not|cannot|without|avoid|refuse|ignore|forbid\w*|unless|escalat\w+|tone"
    r"|polite\w*|friendly|respect\w*|courteous\w*|priva\w+|personal|confidential\w*|secrets?"
    r"|\w*safe\w*|harm\w*|\w*legal\w*)\b"
    r"|n['\u2019]t\b|\byou(?: are|['\u2019]re) an?\b|(?:\A|\band |, )(?:be|stay|remain|keep) "
)
"""Words that make a rule even of a sentence which states the task."""


def rules_in(genome: Genome, data: Dataset) -> list[str]:
    """A program's parts each open with their task. Of a chat, only the first message may."""
    texts = enumerate(evolving(genome).values())
    return [rule for place, text in texts for rule in _rules(text, data, "messages" not in genome or not place)]


def _rules(text: str, data: Dataset, opens_with_task: bool) -> list[str]:
    """The task is the opening of a plain instruction, what a label is said to mean, and any list of the labels."""
    rules, is_plain = [], opens_with_task and not has_structure(text)
    for number, passage in enumerate(passages(text)):
        for place, (start, end) in enumerate(passage.sentences(text)):
            sentence = text[start:end]
            opens = not place and ((is_plain and not number) or data.is_label(passage.term))
            named = sum(holds_words(sentence, label) for label in data.all_labels if len(label) > 1)
            if NORM.search(sentence) or not (opens or named >= max(2, 0.75 * len(data.all_labels))):
                is_led = not place and passage.term and not data.is_label(passage.term)
                rules.append(text[start - passage.lead if is_led else start : end])
    return rules
