"""A prompt's genome: texts by name, train rows as examples, and perhaps the model that it is for.

The texts stand under `definition` for an instruction, under `messages` for a chat, and under `parts` for a program.
Under label scoring, it may have `words` that are scored in the place of labels, and it may be `calibrated`.
A chat may have the `descriptions` of the tools and of the response format that are sent with it.
In a whole system, each row may get `retrieved` examples or a `shortlist` of labels.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evoray.backends.chat import Chat
from evoray.data.cells import RETRIEVED
from evoray.data.dataset import Dataset, Row
from evoray.prompts.instruction import Instruction, fields, filled, placeholders, shown, solved
from evoray.search.candidates import Genome

FORMS = ("definition", "messages", "parts")
STAGES = ("student", "cheap_model", "share", "readout")
SYSTEM_PARTS = (*STAGES, "retrieved", "shortlist")
"""The parts that only a whole system has."""
EXAMPLES = "{examples}"
"""The mark with which a user gives the examples their place in a message or a part."""


@dataclass(frozen=True)
class Messages:
    texts: Mapping[str, str]
    """Each message's text by its name, which is its role, with a number after it where a role repeats."""
    examples: Sequence[Row] = ()
    descriptions: Mapping[str, str] = field(default_factory=dict)

    def chat(self, row: Row, data: Dataset) -> Chat:
        """The messages as written, with the examples at their mark, or else as turns before the last user message."""
        marked = {"examples": _listed(self.examples, data)}
        chat = [(name.split()[0], filled(text, row, data, marked)) for name, text in self.texts.items()]
        if has_mark(self.texts, data):
            return chat
        last = max(place for place, (role, _) in enumerate(chat) if role == "user")
        turns = [turn for each in self.examples for turn in _turns(list(self.texts.values())[last], each, data)]
        return [*chat[:last], *turns, *chat[last:]]

    def text(self, data: Dataset) -> str:
        chat = self.chat({column: f"{{{column}}}" for column in data.inputs}, data)
        return transcript([*(pair for pair in self.descriptions.items() if pair[1]), *chat])


@dataclass(frozen=True)
class Parts:
    texts: Mapping[str, str]
    examples: Sequence[Row] = ()

    def given(self, data: Dataset) -> dict[str, str]:
        """The texts as the pipeline gets them. It fills the placeholders of a row itself."""
        if not has_mark(self.texts, data):
            return dict(self.texts)
        listed = _listed(self.examples, data)
        return {name: re.sub(r"\{\{examples}}|\{examples}", lambda _: listed, t) for name, t in self.texts.items()}

    def text(self, data: Dataset) -> str:
        return transcript(list(self.given(data).items()))


@dataclass(frozen=True)
class Retrieving:
    """A prompt that shows each row the text that was retrieved for it.

    That goes just before the paragraph with the row, so that all fixed text before it stays a shared prefix.
    """

    prompt: Instruction | Messages

    def chat(self, row: Row, data: Dataset) -> Chat:
        *earlier, (role, text) = self.prompt.chat(row, data)
        fixed = self.prompt.chat(dict.fromkeys(data.inputs, "\0"), data)[-1][1].partition("\0")[0]
        place = len("".join(fixed.rpartition("\n\n")[:2]))
        return [*earlier, (role, text[:place] + row.get(RETRIEVED, "") + text[place:])]

    def text(self, data: Dataset) -> str:
        return self.prompt.text(data)


ChatPrompt = Instruction | Messages | Retrieving
"""A prompt that evoray itself sends to a model."""


def form_of(genome: Genome) -> str:
    return next(form for form in FORMS if form in genome)


def prompt_of(genome: Genome) -> ChatPrompt | Parts:
    return Parts(genome["parts"], genome["examples"]) if "parts" in genome else chat_prompt_of(genome)


def chat_prompt_of(genome: Genome) -> ChatPrompt:
    prompt: Instruction | Messages
    if "messages" in genome:
        prompt = Messages(genome["messages"], genome["examples"], descriptions_of(genome))
    else:
        prompt = Instruction.of(genome)
    return Retrieving(prompt) if retrieves(genome) else prompt


def retrieves(genome: Genome) -> bool:
    return "retrieved" in genome or "shortlist" in genome


def words_of(genome: Genome, data: Dataset) -> dict[str, str]:
    """The word that is scored for each label."""
    return {label: genome.get("words", {}).get(label, label) for label in data.labels}


def model_of(genome: Genome) -> str | None:
    """The name of the model that a genome has chosen, where its run has several."""
    return genome.get("task_model")


def texts_of(genome: Genome) -> Mapping[str, str]:
    if "definition" in genome:
        return {"instruction": genome["definition"]}
    return {**genome[form_of(genome)], **descriptions_of(genome)}


def descriptions_of(genome: Genome) -> Mapping[str, str]:
    return genome.get("descriptions", {})


def evolving(genome: Genome) -> dict[str, str]:
    """The texts that operators may change."""
    return {name: text for name, text in texts_of(genome).items() if name not in genome.get("fixed", ())}


def with_text(genome: Genome, name: str, text: str) -> Genome:
    if name in descriptions_of(genome):
        return {**genome, "descriptions": {**genome["descriptions"], name: text.lstrip("\n")}}
    form = form_of(genome)
    return {**genome, form: text if form == "definition" else {**genome[form], name: text}}


def has_mark(texts: Mapping[str, str], data: Dataset) -> bool:
    """Whether the user has marked the place of the examples. An input of that name keeps its placeholder."""
    return "examples" not in data.inputs and any(EXAMPLES in text for text in texts.values())


def template_of(prompt: ChatPrompt, data: Dataset) -> tuple[Chat, dict[str, str]]:
    """The whole chat, and each input's placeholder in it. These have as many braces as makes them unique."""
    blank = transcript(prompt.chat(dict.fromkeys(data.inputs, "\0"), data))
    columns = [*data.inputs, RETRIEVED] if isinstance(prompt, Retrieving) else data.inputs
    slots = {column: f"{{{column}}}" for column in columns}
    while any(slot in blank for slot in slots.values()):
        slots = {column: f"{{{slot}}}" for column, slot in slots.items()}
    return prompt.chat(slots, data), slots


def transcript(texts: Chat) -> str:
    """Several texts as one for people to read, each below its name."""
    return "\n\n".join(f"[{name}]\n{text.rstrip()}" for name, text in texts)


def _listed(examples: Sequence[Row], data: Dataset) -> str:
    return "\n\n".join(solved(example, data) for example in examples)


def _turns(template: str, example: Row, data: Dataset) -> Chat:
    """An example is asked as the row will be, unless some of the row stands in other messages."""
    has_row = len(placeholders(template, data.inputs)) == len(data.inputs)
    question = filled(template, example, data) if has_row else fields(example, data.inputs, data)
    return [("user", question), ("assistant", shown(example, data.target, data))]
