"""A language model's rating of a text, from 1 to 5."""

import re
from dataclasses import replace

from evoray.backends.chat import NO_ROOM, Ask, Reply, Request
from evoray.data.cells import without_thoughts
from evoray.matching.numbers import number_in

QUALITY = {
    "fluency": "The text reads smoothly.",
    "native": "The text sounds like that of a native speaker.",
    "coherence": "The parts of the text belong together and make sense.",
    "plausibility": "What the text tells could really happen.",
    "by AI": "A machine wrote the text.",
    "by a human": "A person wrote the text.",
}
"""The six criteria of text quality in section 5.3 of the MOPO paper."""


async def rate(ask: Ask, rubric: str, text: str) -> int | Reply:
    """The judge's rating of a text, or else a reply whose `failure` says why there is none."""
    question = (
        f"Text: {text}\n\nRubric: {rubric}\n\n"
        "How well does the text meet the rubric, from 1 (not at all) to 5 (fully)? Reply with the digit alone."
    )
    request = Request((question,), 12, has_answer=lambda said: bool(rating_in(without_thoughts(said), cut_off=True)))
    if (reply := visible(await ask(request))).failure:
        return reply
    return rating_in(reply.text, reply.cut_off) or replace(reply, failure="the judge gave no single rating from 1 to 5")


def rating_in(reply: str, cut_off: bool = False) -> int | None:
    """The rating that a reply marks or opens with, or else its only number."""
    number = number_in(re.sub(r"/ ?5\b", "", reply), cut_off, take_last=False)
    return int(number) if number is not None and number in range(1, 6) else None


def visible(reply: Reply) -> Reply:
    """The reply without its thoughts. It has failed if it was cut off before it said anything else."""
    text = without_thoughts(reply.text)
    return replace(reply, text=text, failure=reply.failure or (NO_ROOM if reply.cut_off and not text else None))
