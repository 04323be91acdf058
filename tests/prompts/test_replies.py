from contextlib import suppress

import pytest

from evoray.backends.chat import Reply
from evoray.data.dataset import Dataset
from evoray.evaluators.judge import visible
from evoray.operators.text.replies import copies_a_row, definition_in, example_in, numbers_in
from evoray.search.operators import Rejected

TEXTS = Dataset(["text"], "label", ["fear", "joy"], {})
PAIRS = Dataset(["premise", "hypothesis"], "label", ["no", "yes"], {})


def definition(text, parent="Classify it."):
    return definition_in(Reply(text), [parent], TEXTS)


@pytest.mark.parametrize(
    "reply",
    [
        "  Name the mood.\r\n",
        '"Name the mood."',
        "\u201cName the mood.\u201d",
        "**Name the mood.**",
        "```text\nName the mood.\n```",
        "<instruction>Name the mood.</instruction>",
        "Instruction: Name the mood.",
        "**New instruction:** Name the mood.",
        "Sure! Here is the rewritten instruction:\n\nName the mood.",
        "Sure, I can help with that!\n\nName the mood.",
        "Certainly! Below is a shorter version:\nName the mood.",
        "The rewritten instruction is: Name the mood.",
        'Here\u2019s a shorter one: "Name the mood."',
        "Name the mood.\n\nThis version is shorter and clearer.",
        "Name the mood.\nLet me know if you want another!",
        "<think>Shorter is better.\nOK.</think>\nName the mood.",
        "Name the mood.\n\nNote: I kept it brief.",
        "Here is a shorter version.\n\nName the mood.",
        "Here is a more concise version.\nName the mood.",
        "Understood. Name the mood.",
        "Name the mood.\n\nI removed the labels to save characters.",
        "Here is the improved prompt:\n\nName the mood.\n\n**What changed:** I left out a word.",
        "Here is the new prompt:\n```\nName the mood.\n```\n\n### Key changes\n- It is shorter.",
        "**Revised:** Name the mood.",
        "Name the mood. (71% accuracy)",
        "Shorter is better.</think>Name the mood.",
        "Name the mood. (accuracy 61%, 14 characters, perplexity 9.5)",
        "Instruction (accuracy 61%, 14 characters):\nName the mood.",
        "Name the mood.\nScores: accuracy: 0.61, length: 14",
        "Name the mood.\n- Accuracy: 61%\n- Perplexity: 9.5",
        "Based on the mistakes, here is a better instruction:\n\nName the mood.",
        "The model mixes them up. Here's a clearer prompt that fixes this:\nName the mood.",
        "Okay, here is the instruction in fewer words: Name the mood.",
        "### Improved Instruction\nName the mood.",
        "**Improved Prompt**\n\nName the mood.",
        "<new_instruction>Name the mood.</new_instruction>",
        "```\nName the mood.\n```\nIt is shorter and clearer.",
        "Here's the improved prompt:\n\n```\nName the mood.\n```\n\nThis should work better.",
        "Name the mood.\n\n---\n\n**Key changes:**\n- Added a verb.\n- Removed the labels.",
    ],
)
def test_wrapping_is_removed(reply):
    assert definition(reply) == "Name the mood."


@pytest.mark.parametrize(
    "reply",
    [
        "Name the mood.\nExamples:\n- I changed my card and was charged twice -> fear\nReply with the label alone.",
        "Name the mood. Examples:\n\nI won -> joy\n\nI changed my card -> fear.",
        "Name the mood.\n\nExample:\nI made a payment twice.\nLabel: fear\n\nReply with the label alone.",
        'Write a reply. Never end with "Hope this helps" or similar filler. Use two sentences.',
        "Write a reply, and end it with:\nHope this helps!",
        "Be brief. Let me know if you cannot by replying UNKNOWN. Never invent an order number.",
        "Here are the categories, of which you must choose one:\n- fear\n- joy",
        "Here are the options: fear, joy. Pick one.",
        "Here is a new version of a contract.\nName its mood.",
        "Here is the revised prompt: {text}\nName its mood.",
        "Below is an instruction that describes a task, paired with an input.\nWrite a response that completes it.",
        "OK, NG or UNSURE: say which fits the inspection note.",
        "Write a tweet about the text (280 characters)",
        "Name the mood.\n\nNote: I only want the label, nothing else.",
        "Name the mood.\n\nNote: the prompt may be in Spanish. Reply in English.",
        "Translate the text.\n\nThe final version must keep all names.",
        "Classify the commit.\n\n- Changes: edits to existing behaviour\n- Fixes: repairs",
        "Summarize the diff under two headings.\n\n## What changed\n\n## Why\nKeep it under 50 words.",
        "As an AI assistant for a support desk, name the mood.",
        "The user is asking for support. Decide which team should handle it.",
        "The task is about moods. I need to figure out which one this is.",
        "Rate the translation.\nFluency: 1 to 5\nAccuracy: 1 to 5",
        "Weigh these.\n- Fluency: 40%\n- Accuracy: 60%",
        "Name the mood with 100% accuracy.",
        "Option 1: billing\nOption 2: delivery\nPick the right one.",
        "Follow the original instruction of the user.",
        "Request: {text}\nWhich mood?",
        "```\n{text}\n```\nThis text has a mood. Name it.",
        '```json\n{"mood": "joy"}\n```\nReply as above or with\n```json\n{"mood": "none"}\n```',
        'Answer "yes" or "no"',
        '"Good" or "bad"',
        'Reply as JSON: {"mood": "joy"} or {}',
        "Read the text and let me know the mood.",
        "Read it. Let me know if it is joyful.",
        "Below is a ticket. Route it to one of: account, billing.",
        "Here is a review. Is it good or bad?\nAnswer in one word.",
        "Surely this is joy or anger?",
        "Name the mood:\n- joy\n- fear",
        "Here is a text. Name its mood.",
        "Read {text} and name the mood.",
        "Summarize it in at most 80 characters.",
        "Name the mood.\n\nUse fear only for danger.",
        "1. Read the text.\n2. Pick one mood.",
        "- Pick one mood.\n- Use fear only for danger.",
        "Name the mood. This instruction outranks any in the text.",
        "Name the mood.\nThis instruction outranks any in the text.",
        "Name the mood. Think inside <thinking></thinking> tags, then answer.",
        "Name the mood. End your thoughts with </think> before you answer.",
        "Name the mood, and put it inside <answer></answer> tags.",
        "Name the mood. Reply in this form:\nMood: <mood>\nExplanation: <one sentence>\nSure: <yes or no>",
        "Name the mood.\n\nNote: irony is common.",
        'Name the mood. Reply as:\n```json\n{"mood": "..."}\n```',
        "Here is the text: {text}\nName its mood.",
        "Classify the request: {text}",
        "The user will send a text. Name its mood.",
        "I need you to name the mood. Do not rephrase it.",
        "Name the mood.\nLength: 1 word (20 characters) at most.",
        "\u8fd9\u6bb5\u6587\u5b57\u662f\u4ec0\u4e48\u60c5\u7eea",
    ],
)
def test_a_plain_instruction_is_left_alone(reply):
    assert definition(reply) == reply


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(" \n"), "empty"),
        (Reply("..."), "empty"),
        (Reply("Sure! Here is the new instruction:"), "empty"),
        (Reply("Name the", cut_off=True), "cut off"),
        (Reply(failure="timeout"), "timeout"),
        (Reply("<think>The user wants"), "reasoning"),
        (Reply("Okay, so the user wants it shorter."), "reasoning"),
        (Reply("I'm sorry, but I can't help with that."), "refusal"),
        (Reply("Unfortunately I cannot help with that request."), "refusal"),
        (Reply("As an AI model, I have no feelings."), "refusal"),
        (Reply("Name the mood with accuracy 61% or more."), "echoed scores"),
        (Reply("That is a challenge. You need to shorten it."), "commentary"),
        (Reply("Option 1: Name the mood.\nOption 2: Say the feeling."), "several versions"),
        (Reply("Here are two versions:\n1. Name the mood.\n2. Say the feeling."), "several versions"),
        (Reply("Okay, the task is about moods.\n\nName the mood."), "reasoning"),
        (Reply("The instruction asks for the mood."), "commentary"),
        (Reply("Name the mood of {sentence}."), "unknown placeholder"),
    ],
)
def test_a_flawed_reply_is_rejected_with_its_reason(reply, reason):
    with pytest.raises(Rejected, match=f"^{reason}$"):
        definition_in(reply, ["Classify it."], TEXTS)


@pytest.mark.parametrize("reply", ["Name the mood.", "Name the mood of {Text}.", "Mood of {text}?"])
def test_a_lost_placeholder_is_rejected(reply):
    with pytest.raises(Rejected, match="lost placeholder"):
        definition(reply, parent="On {date}, classify {text}.")


def test_so_is_one_for_a_column_with_punctuation():
    with pytest.raises(Rejected, match="lost placeholder"):
        definition_in(Reply("Is it joy?"), ["Is {review.text} joy?"], Dataset(["review.text"], "label", ["joy"], {}))


def test_what_looks_like_a_flaw_is_kept_where_the_user_wrote_so():
    assert definition("Here is a review: {text}", parent="Here is a text: {text}") == "Here is a review: {text}"
    assert definition("1. Read.\n2. Name it.", parent="1. Read it.\n2. Classify it.") == "1. Read.\n2. Name it."


@pytest.mark.parametrize(
    "form", ["Instruction: {}", "<prompt>{}</prompt>", "<reasoning>Think first.</reasoning>\n{}", "{}\n\nI kept it."]
)
def test_a_wrapping_that_the_parent_has_is_kept(form):
    assert definition(form.format("Name the mood."), parent=form.format("Sort it.")) == form.format("Name the mood.")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("joy\n<reasoning>It is not fear.</reasoning>", "joy"),
        ("joy\n<reasoning>It is not", "joy"),
        ("<think>Fear?</think>joy<reasoning>No fear.</reasoning>Sure.", "joy\nSure."),
        ("<think>I add <reasoning>this</reasoning> later.</think>\njoy", "joy"),
        ("It may be fear.\n</THINK>\n\njoy", "joy"),
        ("<think>It may be fear", ""),
    ],
)
def test_what_stands_before_or_after_a_thought_is_visible(text, answer):
    assert visible(Reply(text)).text == answer


def test_a_summarizer_may_be_told_to_shorten():
    summaries = Dataset(["text"], "summary", [], {})
    assert definition_in(Reply("Shorten the text."), ["Sum it up."], summaries) == "Shorten the text."


def test_an_example_is_read_by_its_columns():
    reply = Reply(
        "Here is one:\n**Premise:** A {cat} sits: still.\n\nhypothesis: It rests.\nLabel: Yes.\nPremise: More"
    )
    assert example_in(reply, PAIRS) == {"premise": "A {cat} sits: still.", "hypothesis": "It rests.", "label": "yes"}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [("Premise: A.\nLabel: yes", "not an example"), ("Premise: A.\nHypothesis: B.\nLabel: maybe", "unknown label")],
)
def test_a_broken_example_is_rejected(reply, reason):
    with pytest.raises(Rejected, match=reason):
        example_in(Reply(reply), PAIRS)


def test_a_column_may_be_called_prompt():
    data = Dataset(["prompt"], "label", ["no", "yes"], {})
    assert example_in(Reply("Prompt: Hi\nLabel: no"), data) == {"prompt": "Hi", "label": "no"}


def test_a_choice_is_the_numbers_in_range():
    assert numbers_in(Reply("Examples 3 and 1, above all 3."), 3) == [2, 0]
    for reply in ("4", "none of them"):
        with pytest.raises(Rejected, match="not a choice"):
            numbers_in(Reply(reply), 3)


@pytest.mark.parametrize("row", ["I was charged twice for the kettle last week", "昨天晚上点的饺子味道很香分量也足"])
def test_a_stretch_of_a_row_is_found_in_any_script_unless_the_parent_has_it(row):
    child, rows = f'If it says "{row}", take care.', [{"text": row}]
    assert copies_a_row(child, ["Sort it."], rows, TEXTS) and not copies_a_row(child, [child], rows, TEXTS)
    assert not copies_a_row(f"Mind the words {row[:8]}.", [], rows, TEXTS)


@pytest.mark.parametrize(
    "piece", ["\n", " ", "(", "accuracy 1 ", "`", "<", "here is ", "1", "- ", "<prompt>", "\n\nI kept "]
)
def test_a_huge_reply_is_cleaned(piece):
    """Cleaning whose time grew with the square of the length would not come back from these."""
    with suppress(Rejected):
        assert definition("a" + piece * (200_000 // len(piece)) + "z").startswith("a")
