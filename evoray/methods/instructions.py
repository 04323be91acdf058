"""What the two methods that evolve an instruction for a table of rows have in common."""

import textwrap
from collections.abc import Collection
from typing import Any

from evoray.data.dataset import Dataset, Sets
from evoray.engine import Archive, Context, Progress, View
from evoray.formatting import number
from evoray.prompts.decoding import task_decoding
from evoray.prompts.instruction import SLOT, Instruction, render, template_of, text_of
from evoray.search.interfaces import Candidate, Genome
from evoray.spec.common import ONLY_SET
from evoray.spec.text import TaskSpec
from evoray.storage.result import Member, Template

OPERATOR_CURE = "Try another operator.name, or a higher operator.max_tokens."
GROWTH = 3
"""How many times the start's tokens a prompt with examples in it may need on average."""
SCORING = {
    "labels": "The model's answer is the label that it finds likeliest.",
    "generate": "The model writes its answers.",
    None: "The scores are the pipeline's.",
}


def say_starts(spec: TaskSpec, data: Dataset, progress: Progress) -> None:
    if data.system and not any(data.system in text for text in spec.instructions):
        progress.say("Note: the instructions take the place of the system message that all rows have.")
    if data.labels and not data.options and all(label.isdigit() for label in data.labels):
        progress.say("Note: the labels are numbers, and a model does better with words: see data.labels.")
    for text in spec.instructions:
        progress.say(f"Start: {textwrap.shorten(text, 200, placeholder=' ...')}")
    for slot in sorted({slot for text in spec.instructions for slot in SLOT.findall(text)}.difference(data.inputs)):
        progress.say(f"Note: {{{slot}}} in the instructions names no input column, so it stays as written.")


def first_prompt(spec: TaskSpec, sets: Sets) -> str:
    data = sets[ONLY_SET]
    prompt = render(Instruction(spec.instructions[0]), data.splits["train"][0], data)
    return f"A prompt:\n\n{prompt}" if "model" in spec.roles() else ""


class InstructionArchive(Archive):
    def __init__(self, context: Context[Any], data: Dataset, metric: str) -> None:
        """`data` has the rows as the search uses them, with their split `confirmation`."""
        super().__init__(context, metric, context.spec.tolerance)
        self.data = data

    def has_seen(self, member: Candidate) -> Collection[int]:
        return [place for place, row in enumerate(self.data.splits["confirmation"]) if row in member.genome["examples"]]

    def describe(self, member: Candidate) -> dict[str, Any]:
        instruction = Instruction.of(member.genome)
        content, slots = template_of(instruction, self.data)
        return {"text": text_of(instruction, self.data), "template": Template(content=content, placeholders=slots)}

    def findings(self) -> dict[str, Any]:
        spec = self.context.spec
        decoding = task_decoding(spec, self.data, self.context.gateway) if spec.scoring else None
        return super().findings() | {"scoring": spec.scoring, "decoding": decoding}


class InstructionView(View):
    kind_of_member, kind_of_row, source_of_fitness = "prompt", "rows", "the validation rows"

    def value(self, name: str, value: float | None) -> str:
        return number(name, value)

    def text(self, member: Member) -> str:
        text = str(member.text).replace("\n\n", "\n")
        return text[:400] + " ..." * (len(text) > 400)

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        return text_of(Instruction.of(genome), sets[ONLY_SET])
