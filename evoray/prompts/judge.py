"""A language model's rating of a text, from 1 to 5."""

import re

from evoray.llm.chat import Ask, Request
from evoray.prompts.replies import visible

QUALITY = {
    "fluency": "The text reads smoothly.",
    "native": "The text sounds like that of a native speaker.",
    "coherence": "The parts of the text belong together and make sense.",
    "plausibility": "What the text tells could really happen.",
    "by AI": "A machine wrote the text.",
    "by a human": "A person wrote the text.",
}
"""The six criteria of section 5.3."""
SCALE = re.compile(r"\b1 ?(?:to|-|\u2013|and) ?5\b|(?:/ ?|\bout of )5\b")
RATING = re.compile(r"(?<![\w.-])[1-5](?!\w|\.\d)")


async def rate(ask: Ask, rubric: str, text: str) -> int | str:
    """The rating, or why there is none."""
    question = (
        f"Text: {text}\n\nRubric: {rubric}\n\n"
        "How well does the text meet the rubric, from 1 (not at all) to 5 (fully)? Reply with the digit alone."
    )
    reply = visible(await ask(Request((question,), max_tokens=12)))
    return reply.failure or rating_in(reply.text) or "the judge's reply has no single digit from 1 to 5"


def rating_in(reply: str) -> int | None:
    """None unless the reply has exactly one rating, apart from any mention of the scale."""
    found = set(RATING.findall(SCALE.sub("", reply)))
    return int(found.pop()) if len(found) == 1 else None
