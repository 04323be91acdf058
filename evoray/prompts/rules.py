"""Which sentences of a user's prompt are rules that the data cannot test, and which a search therefore has to keep.

No list of words finds every rule on safety, tone or privacy, least of all in every language. So the test is the other
way round: a sentence is kept unless it evidently states the task.
"""

import re

from evoray.data.dataset import Dataset
from evoray.matching.texts import holds_words
from evoray.prompts.genome import descriptions_of, evolving
from evoray.prompts.passages import has_structure, passages
from evoray.search.candidates import Genome

TASK = re.compile(
    r"(?i)(?:please |you |given .{1,200}, )?(?:classify|categori[sz]e|label|sort|route|tag|decide|determine|identify"
    r"|choose|pick|select|solve|summari[sz]e|translate|extract|name|rate|judge|predict|find|read)\b|.*\?\Z"
)
"""How a sentence begins that states a task. A question does so too."""
NORM = re.compile(
    r"(?i)\b(?:never|always|must|(?<!or )not|cannot|without|avoid|refuse|ignore|forbid\w*|unless|escalat\w+|tone|voice"
    r"|polite\w*|friendly|respect\w*|courteous\w*|priva\w+|personal|confidential\w*|secrets?|mask|redact\w*|anonym\w+"
    r"|reveal|disclose|\w*safe\w*|harm\w*|\w*legal\w*)\b"
    r"|;|n['\u2019]t\b|\byou(?: are|['\u2019]re) an?\b|(?:\A|\band |, )(?:be|stay|remain|keep) "
)
"""Words that make a rule even of a sentence which states the task. So does a second clause after a semicolon."""


def rules_in(genome: Genome, data: Dataset) -> list[str]:
    """The sentences to keep. Each part of a program may state a task, but of a chat only the first message.

    A description is there to be reworded, so it keeps only what forbids or demands something.
    """
    rules, described = list[str](), descriptions_of(genome)
    for place, (name, text) in enumerate(evolving(genome).items()):
        found = _rules(text, data, name not in described and ("messages" not in genome or not place))
        rules += filter(NORM.search, found) if name in described else found
    return rules


def _rules(text: str, data: Dataset, has_task: bool) -> list[str]:
    """Free are what a label is said to mean, a list of the labels, and one sentence of a plain instruction.

    That is its only sentence, or else the first that begins as a task does.
    """
    found = [(passage, *span) for passage in passages(text) for span in passage.sentences(text)]
    tasks = (start for _, start, end in found if len(found) == 1 or TASK.match(text, start, end))
    task, rules = next(tasks, None) if has_task and not has_structure(text) else None, []
    for passage, start, end in found:
        explains = start == passage.start and data.is_label(passage.term)
        named = sum(holds_words(text[start:end], label) for label in data.all_labels if len(label) > 1)
        if NORM.search(text[start:end]) or not (
            start == task or explains or named >= max(2, 0.75 * len(data.all_labels))
        ):
            lead = passage.lead if start == passage.start and not explains else 0
            rules.append(text[start - lead : end])
    return rules
