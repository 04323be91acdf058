import asyncio
import random

import pytest
from numpy.random import default_rng

from evoray.backends.chat import Reply
from evoray.methods.mopo import layer2
from evoray.operators.text.templates import WORD_EDITS, TemplateEditor
from evoray.search.operators import Rejected
from tests.methods.mopo.support import spec_of

PARENT = "Advertise a walk in {season}."
SENTENCE, COMBINE, RULE = (layer2.starting([kind])[0].text for kind in ("sentence", "combine", "rule"))


def operators(reply="", asked=None, **settings):
    async def ask(request):
        if asked is not None:
            asked.append(request)
        return Reply(reply)

    async def fill(before, after):
        return [",", "spring", "##ing", "nice", "other"]

    spec = spec_of(**settings)
    return TemplateEditor(spec.placeholder, spec.conditions, 1, ask, fill)


@pytest.mark.parametrize(
    "reply",
    [
        "Sell a {season} hike.",
        'Sure! Here is the new prompt:\n\n"Sell a {season} hike."',
        "Prompt: Sell a {season} hike.\nKeep {season} exactly as written.",
    ],
)
def test_a_paraphrase_is_cleaned(reply):
    assert asyncio.run(operators(reply).vary(SENTENCE, [PARENT], default_rng(0))) == "Sell a {season} hike."


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Sell a hike.", "lost placeholder"),
        ("Sell a {Season} hike.", "unknown placeholder"),
        ("Sell a {season} hike to [name].", "unknown placeholder"),
        ("Sell a {{season}} hike.", "unknown placeholder"),
        ("Sell a {season} hike, as in Spring.", "names a condition"),
        ("Advertise a  walk in {season}.", "duplicate"),
        ("", "empty"),
    ],
)
def test_a_damaged_child_is_rejected(reply, reason):
    with pytest.raises(Rejected, match=reason):
        asyncio.run(operators(reply).vary(SENTENCE, [PARENT], default_rng(0)))


@pytest.mark.parametrize(
    ("parent", "child"),
    [(PARENT, f"{PARENT} Be brief."), ("Go on: I love {season} when", "Be brief. Go on: I love {season} when")],
)
def test_a_rule_follows_its_parent_unless_that_is_to_be_continued(parent, child):
    assert asyncio.run(operators("Be brief.").add_rule(RULE, [parent], default_rng(0))) == child


@pytest.mark.parametrize(
    ("reply", "reason"),
    [("Mention spring.", "names a condition"), ("Be brief.", "duplicate"), ("Greet [name].", "unknown placeholder")],
)
def test_a_damaged_or_repeated_rule_is_rejected(reply, reason):
    with pytest.raises(Rejected, match=reason):
        asyncio.run(operators(reply).add_rule(RULE, [f"{PARENT} Be brief."], default_rng(0)))


def test_parents_that_look_like_slots_stay_text():
    asked, parents = [], ["Say {second} in {season}.", r"Say {first} \1 in {season}."]
    asyncio.run(operators("Talk of {season}.", asked).vary(COMBINE, parents, default_rng(0)))
    assert f"Prompt A: {parents[0]}\nPrompt B: {parents[1]}\n" in asked[0].turns[-1]


def test_a_layer_2_prompt_keeps_its_slots_whatever_layer_3_writes():
    mutant = asyncio.run(operators("Fuse them.").mutate("combine", COMBINE, default_rng(0)))
    assert mutant == "Fuse them.\nPrompt A: {first}\nPrompt B: {second}"
    with pytest.raises(Rejected, match="unknown placeholder"):
        asyncio.run(operators("Fuse {first} with the other.").mutate("combine", COMBINE, default_rng(0)))


@pytest.mark.parametrize("placeholder", ["{season}", "<the season>", "$1", "[X]"])
def test_a_word_edit_changes_one_word_and_never_the_placeholder(placeholder):
    edit = operators(placeholder=placeholder, instructions=[placeholder]).edit
    for seed in range(100):
        draw = random.Random(seed)
        words = [*draw.sample(["Tell", "me,", "(briefly)", "of", "it."], 3), draw.choice(["@", '"@"', "@-like."])]
        draw.shuffle(words)
        parent = " ".join(words).replace("@", placeholder)
        for move, change in zip(WORD_EDITS, (1, -1, 0), strict=True):
            child = asyncio.run(edit(move, parent, default_rng(seed)))
            assert child.count(placeholder) == 1 and "  " not in child and child == child.strip()
            counts = [sum(any(map(str.isalpha, word)) for word in text.split()) for text in (parent, child)]
            assert counts[1] - counts[0] == change and ("nice" in child) == (move != "remove"), (parent, child)


def test_a_prompt_that_is_only_the_placeholder_can_only_grow():
    assert asyncio.run(operators().edit("add", "{season}", default_rng(0))) in ("nice {season}", "{season} nice")
    with pytest.raises(Rejected, match="no word"):
        asyncio.run(operators().edit("remove", "{season}", default_rng(0)))
