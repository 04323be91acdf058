"""A language model's rating of a text, from 1 to 5."""

import re
from dataclasses import replace

from evoray.llm.chat import Ask, Reply, Request
from evoray.prompts.matching.labels import match_label
from evoray.prompts.matching.texts import without_thoughts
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
SCALE = re.compile(r"\b1 ?(?:\([^()]{1,30}\) )?(?:to|-|\u2013|and) ?5\b|(?:/ ?|\bout of )5\b")
RATING = re.compile(r"(?<![\w.-])[1-5](?!\w|\.\d)")
RATINGS = ("1", "2", "3", "4", "5")


async def rate(ask: Ask, rubric: str, text: str) -> int | Reply:
    """The rating, or else a reply whose `failure` says why there is none."""
    question = (
        f"Text: {text}\n\nRubric: {rubric}\n\n"
        "How well does the text meet the rubric, from 1 (not at all) to 5 (fully)? Reply with the digit alone."
    )
    reply = visible(await ask(Request((question,), max_tokens=12, has_answer=_opens_with_a_rating)))
    if reply.failure:
        return reply
    return rating_in(reply.text) or replace(reply, failure="the judge's reply has no single digit from 1 to 5")


def rating_in(reply: str) -> int | None:
    """The rating that a reply opens with, or else its only one, apart from any mention of the scale."""
    text = SCALE.sub("", reply)
    found = {opening} if (opening := match_label(text, RATINGS, cut_off=True)) else set(RATING.findall(text))
    return int(found.pop()) if len(found) == 1 else None


def _opens_with_a_rating(reply: str) -> bool:
    return bool(match_label(SCALE.sub("", without_thoughts(reply)), RATINGS, cut_off=True))
