"""What the operators say to the model.

Each request is a short chat with two worked turns, because small models follow those and lose their way in a long
brief. Only the last turn varies, so servers and the embedded model reuse the rest. A `Parent` without scores gives
the unguided request of InstOptima-N.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from evoray.prompts.instruction import SLOT

AIM = (
    "Scores are shown where known. Aim for better answers, fewer characters and a lower perplexity, "
    "and leave the scores out of your reply."
)
DIRECTIONS = (
    "in fewer words",
    "as a short question",
    "with other words",
    "in plain, everyday words",
    "more precisely",
    "with only its main point",
    "as a direct command",
)
MANNERS = ("with a question", "with a command", "as a one-word answer")
WORKED_ONLY = ("spam", "french", "translate", "recipe")
"""Words of the worked turns. A child that newly has one, and no word of its task, answered those instead."""


@dataclass(frozen=True)
class Parent:
    text: str
    scores: str = ""

    def shown(self, title: str) -> str:
        return f"{title} ({self.scores}):\n{self.text}" if self.scores else f"{title}:\n{self.text}"


def mutate_definition(parent: Parent, direction: str) -> tuple[str, ...]:
    def turn(parent: Parent, direction: str) -> str:
        return f"{parent.shown('Instruction')}\nRewrite it {direction}."

    spam, french = _worked(parent)
    return (
        _brief("You rewrite instructions for a language model. Reply with the new instruction alone.", parent)
        + turn(spam, "in fewer words"),
        "Decide if this email is spam.",
        turn(french, "as a short question"),
        "How do you say this in French?",
        turn(parent, direction) + _keep_slots(parent.text),
    )


def cross_definitions(first: Parent, second: Parent) -> tuple[str, ...]:
    def turn(first: Parent, second: Parent) -> str:
        return f"{first.shown('Instruction A')}\n{second.shown('Instruction B')}\nMix them into one short instruction."

    spam, french = _worked(first)
    return (
        _brief("You combine two instructions for the same task. Reply with the new instruction alone.", first)
        + turn(spam, _scored("Is this unwanted advertising?", 70, first)),
        "Decide whether the email is spam or unwanted advertising.",
        turn(french, _scored("How would a Parisian say this?", 48, first)),
        "How would you say the sentence in French?",
        turn(first, second) + _keep_slots(first.text),
    )


def invent_definition(task: str, sample: str) -> tuple[str, ...]:
    def turn(task: str, sample: str) -> str:
        return f"Task: {task}\nA solved case:\n{sample}\nAsk for this task in a new way."

    return (
        "You write short instructions for a language model. Reply with the instruction alone.\n\n"
        + turn("Classify the email as spam or wanted.", "Email: Claim your prize now!\nLabel: spam"),
        "Should this message go to the spam folder?",
        turn("Write the title for the recipe.", "Recipe: Boil lentils with cumin.\nTitle: Lentil soup"),
        "Give this recipe a fitting name.",
        turn(task, sample) + _keep_slots(task),
    )


def mutate_example(parent: Parent, worked: Sequence[tuple[str, str]], labelled: bool) -> tuple[str, ...]:
    """`worked` holds pairs of training rows, which show the layout of this data."""

    def turn(parent: Parent) -> str:
        wish = f'with "{parent.text.splitlines()[-1]}"' if labelled else "of this kind"
        return f"{parent.shown('Example')}\nWrite another short example {wish}."

    turns = [text for given, written in worked for text in (turn(Parent(given)), written)] + [turn(parent)]
    brief = _brief("You write correct examples of a task. Reply with one example, in the same layout.", parent)
    return (brief + turns[0], *turns[1:])


def cross_examples(examples: Sequence[Parent], most: int) -> tuple[str, ...]:
    def turn(examples: Sequence[Parent]) -> str:
        listed = "\n".join(example.shown(f"Example {number}") for number, example in enumerate(examples, start=1))
        return f"{listed}\nWhich teach the task best? Give up to {most} of the numbers 1 to {len(examples)}."

    spam = [Parent(f"Email: {text}") for text in ("Win cash!\nLabel: spam", "Hm\nLabel: spam", "Lunch?\nLabel: wanted")]
    return (
        _brief("You choose the examples that go into a prompt. Reply with numbers alone.", examples[0]) + turn(spam),
        ", ".join(["3", "1"][:most]),
        turn(examples),
    )


def question(inputs: str, target: str, labels: Sequence[str], manner: str) -> tuple[str, ...]:
    """Asks for an instruction that names the kind of the labels. It shows no row, which a small model would answer."""

    def turn(inputs: str, target: str, labels: Sequence[str], manner: str) -> str:
        return f"Input: {inputs}\nPossible {target}s: {', '.join(labels)}\nAsk for it {manner}, without naming any."

    return (
        "You write short instructions for a language model. Reply with the instruction alone.\n\n"
        + turn("email", "label", ["spam", "wanted"], MANNERS[0]),
        "What kind of email is this?",
        turn("recipe", "label", ["French", "Indian", "Mexican"], MANNERS[1]),
        "Name the cuisine of the recipe.",
        turn("sentence", "label", ["past", "present", "future"], MANNERS[2]),
        "Give the tense of this sentence in one word.",
        turn(inputs, target, labels, manner),
    )


def other_names(label: str, labels: Sequence[str]) -> tuple[str, ...]:
    def turn(label: str, labels: Sequence[str]) -> str:
        return f"Categories: {', '.join(labels)}\nOther names for {label}:"

    return (
        "You give other names for one category. Reply with the names alone.\n\n" + turn("spam", ["spam", "wanted"]),
        "junk, advertising, unwanted, scam",
        turn("dessert", ["dessert", "main course", "starter"]),
        "sweets, pudding, cake, sweet",
        turn(label, labels),
    )


def reflect(text: str, mistakes: Sequence[str], whole: bool) -> tuple[str, ...]:
    """Asks for a `whole` new instruction, or else for one sentence to add."""
    wish = "Write a better instruction." if whole else "Write one sentence to add to the instruction."

    def turn(text: str, mistakes: Sequence[str]) -> str:
        listed = "\n".join(f"Mistake {number}:\n{each}" for number, each in enumerate(mistakes, start=1))
        return f"Instruction:\n{text}\n{listed}\n{wish}"

    spam, title = "Classify the email as spam or wanted.", "Write the title for the recipe."
    rules = ("Offers of prizes or easy money are spam.", "Name the dish in two or three words.")
    better = (f"Is this email spam or wanted? {rules[0]}", "Name the dish of this recipe in two or three words.")
    replies = better if whole else rules
    return (
        "You improve instructions for a language model from the mistakes that it made. Find what the mistakes have in "
        "common, and state it as a general rule that copies none of them. Reply with the new text alone, in one "
        "paragraph.\n\n" + turn(spam, ["Email: You have won a cruise!\nThe model said: wanted\nRight: spam"]),
        replies[0],
        turn(title, ["Recipe: Boil lentils.\nThe model said: A way to cook lentils at home\nRight: Lentil soup"]),
        replies[1],
        turn(text, mistakes) + _keep_slots(text) * whole,
    )


def _brief(job: str, parent: Parent) -> str:
    return f"{job} {AIM}\n\n" if parent.scores else f"{job}\n\n"


def _keep_slots(text: str) -> str:
    slots = dict.fromkeys(match[0] for match in SLOT.finditer(text))
    return f" Keep {' and '.join(slots)} exactly as written." if slots else ""


def _worked(like: Parent) -> tuple[Parent, Parent]:
    return (
        _scored("Read the email below and decide whether it is spam or a wanted message.", 64, like),
        _scored("Translate the following sentence into French.", 55, like),
    )


def _scored(text: str, accuracy: int, like: Parent) -> Parent:
    return Parent(text, f"accuracy {accuracy}%, {len(text)} characters" if like.scores else "")
