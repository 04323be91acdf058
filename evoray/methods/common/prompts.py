"""What the two methods that evolve an instruction for a table of rows have in common."""

import textwrap
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset, Sets
from evoray.engine import Archive, Context, Progress, View
from evoray.evaluators.prompt.decoding import first_prompt, task_decoding
from evoray.formatting import number
from evoray.prompts.genome import chat_prompt_of, prompt_of, template_of, texts_of, transcript
from evoray.prompts.instruction import SLOT
from evoray.report.changes import edits_in_words
from evoray.report.view import Unit
from evoray.search.candidates import Candidate, Genome
from evoray.search.recommendation import Contest
from evoray.spec.common import ONLY_SET
from evoray.spec.text import TaskSpec
from evoray.storage.result import Member, Template

GROWTH = 3
"""How many times the start's tokens a prompt with examples in it may need on average."""
SHOWN_CHARACTERS = 400
SCORING = {
    "labels": "The model's answer is the label that it finds likeliest.",
    "generate": "The model writes its answers.",
    "pipeline": "The scores are the pipeline's, and the cost is that of its calls through `ask`.",
    None: "The scores are the pipeline's.",
}


def say_starts(spec: TaskSpec, data: Dataset, progress: Progress) -> None:
    texts = [text for start in spec.starts() for text in texts_of(start).values()]
    if data.system and not any(data.system in text for text in texts):
        progress.say("Note: the instructions take the place of the system message that all rows have.")
    if data.labels and not data.options and all(label.isdigit() for label in data.labels):
        progress.say("Note: the labels are numbers, and a model does better with words: see data.labels.")
    for start in spec.starts():
        progress.say(f"Start: {textwrap.shorten(prompt_of(start).text(data), 200, placeholder=' ...')}")
    known = data.inputs if "definition" in spec.starts()[0] else [*data.inputs, "examples"]
    for slot in sorted({slot for text in texts for slot in SLOT.findall(text)}.difference(known)):
        progress.say(f"Note: {{{slot}}} in the instructions names no input column, so it stays as written.")
    progress.preview(first_prompt(spec, data))


class InstructionArchive(Archive):
    def __init__(self, context: Context[Any], data: Dataset, metric: str) -> None:
        """`data` has the rows as the search uses them, with their split `confirmation`."""
        super().__init__(context, metric)
        self.data = data

    def contest(self) -> Contest:
        tolerance = self.context.spec.tolerance
        return replace(super().contest(), price=self.price, tolerance=tolerance, has_seen=self._has_seen)

    def price(self, member: Candidate) -> float:
        """The value that `tolerance` trades quality for."""
        return member.score.values["length"]

    def _has_seen(self, member: Candidate) -> Collection[int]:
        shown = set(map(self.data.question, member.genome["examples"]))
        return [place for place, row in enumerate(self.data.splits["confirmation"]) if self.data.question(row) in shown]

    def describe(self, member: Candidate) -> dict[str, Any]:
        chat, slots = template_of(prompt := chat_prompt_of(member.genome), self.data)
        messages = [{"role": role, "content": text} for role, text in chat] if "messages" in member.genome else None
        template = Template(content=transcript(chat) if messages else chat[0][1], placeholders=slots, messages=messages)
        return {"text": prompt.text(self.data), "template": template}

    def decoding(self, genome: Genome) -> dict[str, Any]:
        """How the task model is asked for this genome."""
        return task_decoding(self.context.spec, self.data, self.context.gateway)

    def findings(self) -> dict[str, Any]:
        scoring, best = self.context.spec.scoring, self.recommended
        decoding = self.decoding(best.genome if best else {}) if scoring else None
        return {"scoring": scoring, "decoding": decoding}


class InstructionView(View):
    kind_of_member, source_of_fitness = "prompt", "the validation rows"

    def unit(self, name: str) -> Unit:
        return replace(super().unit(name), form=partial(number, name))

    def text(self, member: Member) -> str:
        """A long prompt is told by how it differs from the start, since its opening is the same as every other's."""
        text, start = str(member.text).replace("\n\n", "\n"), self.result.baseline
        if start and len(str(start.text)) > SHOWN_CHARACTERS:
            if member.id == start.id:
                return textwrap.shorten(text, SHOWN_CHARACTERS // 4, placeholder=" ...")
            edits = edits_in_words(str(start.text), str(member.text)).splitlines() or ["the start's words"]
            text = "\n".join(textwrap.shorten(each, SHOWN_CHARACTERS // 2 - 1, placeholder=" ...") for each in edits)
        return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]} ..."

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        text = prompt_of(genome).text(sets[ONLY_SET])
        return f"{genome['task_model']}\n\n{text}" if "task_model" in genome else text
