import asyncio
import re
from contextlib import suppress

import pytest
from numpy.random import default_rng

from evoray.backends.chat import Reply
from evoray.operators.text.editing import Editor
from evoray.operators.text.rewriting import Rewriter
from evoray.operators.text.writer import Writer
from evoray.prompts.genome import template_of
from evoray.prompts.instruction import Instruction
from evoray.prompts.structure import free_stretches
from evoray.search.candidates import Candidate, Score
from evoray.search.operators import Rejected
from evoray.search.outcomes import Outcome
from tests.support import TEAMS, tickets

DATA = tickets()
ROW = max(DATA.splits["train"], key=lambda row: len(row["ticket"]))
EDITOR = Editor(DATA, DATA.splits["train"], 4, ["Be brief"])


def reflected(reply, whole):
    async def ask(request):
        assert f"{ROW['ticket']}\nThe model said: sales\nRight: {ROW['team']}\nFeedback: No team." in request.turns[-1]
        return Reply(reply)

    async def mistakes(genome, lesson):
        return [(ROW, Outcome("sales", feedback="No team."))]

    parent = Candidate("a", 0, "", (), Instruction("Route it.\nOptions: a, b.").genome, Score())
    rewriter = Rewriter(Writer(ask, DATA, 1, False, 4), EDITOR, mistakes)
    return asyncio.run((rewriter.reflect if whole else rewriter.add_rule)(parent, default_rng(0)))["definition"]


def test_a_reflection_rewrites_or_adds_and_may_not_copy_the_row():
    assert reflected("Sure! Name a real team.", whole=True) == "Name a real team.\nOptions: a, b."
    assert reflected("Name a real team.", whole=False) == "Route it. Name a real team.\nOptions: a, b."
    with pytest.raises(Rejected, match="copies a row"):
        reflected(f"Note that '{ROW['ticket'].upper()}' is hard.", whole=False)


@pytest.mark.parametrize(
    ("definition", "parts"),
    [
        ("Ticket: {ticket}\n\nWhich team?\nChoose from: a, b.", ["Which team?"]),
        ("Route it. Be brief. Then stop.", ["Route it.", "Then stop."]),
        ("Be brief.", []),
    ],
)
def test_the_free_parts_lie_between_the_fixed_ones(definition, parts):
    found = free_stretches(definition, ["Be brief", "brief"], DATA)
    assert [part.text for part in found] == parts and all(part.replaced(part.text) == definition for part in found)


def test_any_chain_of_edits_keeps_the_frozen_text_the_row_and_the_limit():
    rng, genome, shown = default_rng(0), Instruction("Read this long text well. Be brief. Pick a team.").genome, set()
    for _ in range(300):
        edits = [EDITOR.add_examples, EDITOR.list_labels, EDITOR.move_row]
        edits += [EDITOR.cut] * bool(EDITOR.sentences(genome))
        edits += [EDITOR.drop_examples] * bool(genome["examples"])
        with suppress(Rejected):
            genome = edits[rng.integers(len(edits))](genome, rng)
        prompt = Instruction.of(genome).render({"ticket": "THE ROW"}, DATA)
        assert prompt.count("Be brief") == prompt.count("THE ROW") == 1 and len(genome["examples"]) <= 4
        assert all(example in DATA.splits["train"] for example in genome["examples"])
        shown.add(tuple(sorted(example["team"] for example in genome["examples"])))
    assert tuple(TEAMS) in shown


def test_a_placeholder_differs_from_braces_in_an_example():
    instruction = Instruction("Route {ticket}.", ({"ticket": "Why is {ticket} shown?", "team": "technical"},))
    [(_, content)], slots = template_of(instruction, DATA)
    assert content.replace(slots["ticket"], "Hi") == instruction.render({"ticket": "Hi"}, DATA)


def replied(text, operator, definition="Classify the ticket as account, billing, shipping or technical."):
    async def ask(request):
        return Reply(text)

    parent = Candidate("a", 0, "", (), Instruction(definition).genome, Score())
    rewriter = Rewriter(Writer(ask, DATA, 1, False, 4), EDITOR, None, is_small=True)
    return asyncio.run(operator(rewriter, parent, default_rng(0)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("How can you help me on my account?", "no instruction"),
        ("Route the ticket as a direct command.", "no instruction"),
        ("Classify the ticket as...", "no instruction"),
        ("Is this ticket about a bill?", "names only some labels"),
        ("Tickets.", "no instruction"),
        ("The ticket is urgent.", "no instruction"),
        ("1. A ticket\n2. Another ticket", "no instruction"),
        ("What does this mean?", "off topic"),
    ],
)
def test_new_words_that_do_not_read_like_the_task_are_rejected(text, reason):
    assert replied("Which team gets the ticket?", Rewriter.ask_anew)["definition"] == "Which team gets the ticket?"
    with pytest.raises(Rejected, match=reason):
        replied(text, Rewriter.rephrase)


def test_a_list_of_the_labels_is_reordered_or_left_out_where_it_stands():
    genome = Instruction("Sort it as account, billing, shipping, or technical. Refunds are billing.").genome
    texts = {EDITOR.list_labels(genome, default_rng(seed))["definition"] for seed in range(20)}
    assert "Sort it. Refunds are billing." in texts and len(texts) > 5
    assert all(
        sorted(re.findall(r"\w+", text)) == sorted(re.findall(r"\w+", genome["definition"]))
        for text in texts
        if " as " in text
    )


def test_no_operator_can_change_a_message_that_the_user_has_fixed():
    genome = {"messages": {"system": "Route it.", "user": "{ticket}"}, "fixed": ["system"], "examples": []}
    with pytest.raises(Rejected, match="changes a fixed part"):
        EDITOR.checked(genome, "system", "Route it. Read carefully.")
    assert EDITOR.checked(genome, "user", "Read: {ticket}")["messages"]["user"] == "Read: {ticket}"
