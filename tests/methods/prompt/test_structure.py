"""What of a prompt's text stays, and where a new rule goes."""

from contextlib import suppress

import pytest
from numpy.random import default_rng

from evoray.backends.chat import Reply
from evoray.operators.text.editing import Editor
from evoray.operators.text.patches import applied
from evoray.prompts.genome import Messages
from evoray.prompts.placing import with_rule
from evoray.prompts.rules import rules_in
from evoray.prompts.structure import free_stretches
from evoray.search.operators import Rejected
from tests.methods.prompt.hotel import DATA, RULES, SYSTEM, USER

GENOME = {"messages": {"system": SYSTEM, "user": USER}, "fixed": [], "examples": []}
KEPT = rules_in(GENOME, DATA)
EDITOR = Editor(DATA, DATA.splits["train"], 4, KEPT)
HEADINGS = ["# Role", "## Topics", "## Rules", "## Output"]


def system_after(reply, editor=EDITOR, rows=()):
    return applied(Reply(reply), GENOME, ["system", "user"], editor, rows).genome["messages"]["system"]


def test_only_what_the_labels_mean_is_free_in_a_teams_prompt():
    assert set(RULES) < set(KEPT)
    free = [each.text for each in free_stretches(SYSTEM, KEPT, DATA)]
    assert free == ["the state of the rooms.", "the restaurant.", "disturbances.", "the bill.", "the service."]
    assert free_stretches(USER, [], DATA) == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Sort the comment.", []),
        ("Is it about food or not?", []),
        ("Sort the comment. Use British spelling.", ["Use British spelling."]),
        ("Sort the comment\nKeep it short", ["Keep it short"]),
        ("Sort the comment, and never quote it.", ["Sort the comment, and never quote it."]),
        ("Sort the comment and be gentle.", ["Sort the comment and be gentle."]),
        ("You are a warm host. Sort it.", ["You are a warm host."]),
        ("Ordne den Kommentar ein.", []),
        ("Nenne keine Namen. Ordne ihn ein.", ["Nenne keine Namen.", "Ordne ihn ein."]),
        ("给评论分类。不要重复姓名。", ["给评论分类。", "不要重复姓名。"]),
        ("Blank out all card numbers. Sort the comment.", ["Blank out all card numbers."]),
        ("Topics:\n- price: charges; hide any card number.", ["charges; hide any card number."]),
        ("Sort it. Send threats about noise to a person.", ["Send threats about noise to a person."]),
        ("Rules:\n- Privacy: mask all names.", ["Privacy: mask all names."]),
    ],
)
def test_a_sentence_is_kept_unless_it_evidently_states_the_task(text, kept):
    assert rules_in({"definition": text, "examples": []}, DATA) == kept


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sort it", "Sort it. NEW."),
        ("Rules:\n- Send it to the\n  Billing team.", "Rules:\n- Send it to the\n  Billing team.\n- NEW."),
        ("Rules:\n1. One.\n2. Like so:\n```\nx\n```", "Rules:\n1. One.\n2. NEW.\n3. Like so:\n```\nx\n```"),
        ("Sort it.\nComment: Too loud.\nTopic: noise", "Sort it. NEW.\nComment: Too loud.\nTopic: noise"),
        ("---\nversion: 3\n---\nSort it.", "---\nversion: 3\n---\nSort it. NEW."),
        ('Sort it.\nReturn JSON like\n{"a": 1}', 'Sort it. NEW.\nReturn JSON like\n{"a": 1}'),
        ("# Output rules\n- JSON.\n# Rules\n- One.", "# Output rules\n- JSON.\n# Rules\n- One.\n- NEW."),
        ("<rules>\n<rule>A.</rule>\n</rules>", "<rules>\n<rule>A.</rule>\n<rule>NEW.</rule>\n</rules>"),
        ("Sorter\n======\nSort it.\n\nOutput\n------\nJSON.", "Sorter\n======\nSort it. NEW.\n\nOutput\n------\nJSON."),
        ("Sort it.\n\n<c>\n{comment}\n</c>\n", "Sort it. NEW.\n\n<c>\n{comment}\n</c>\n"),
        ("You sort. Read this:\n{comment}", "You sort. NEW. Read this:\n{comment}"),
        ("Sort this: {comment}", "Sort this: {comment}\n\nNEW."),
        (
            "Guidelines:\n1. One.\n2. Two.\n\nOutput:\n- JSON",
            "Guidelines:\n1. One.\n2. Two.\n3. NEW.\n\nOutput:\n- JSON",
        ),
        ("## Rules\n* One.\n  - Inner.\n## End\nBye.", "## Rules\n* One.\n  - Inner.\n* NEW.\n## End\nBye."),
        ("<rules>\nBe fair.\n</rules>\nGo.", "<rules>\nBe fair. NEW.\n</rules>\nGo."),
        ("Pick a topic.\n- food\n- noise\n", "Pick a topic. NEW.\n- food\n- noise\n"),
        ("Sort it.\n```\n- not a rule at all\n```", "Sort it. NEW.\n```\n- not a rule at all\n```"),
    ],
)
def test_a_new_rule_lands_among_the_rules_and_never_in_the_row(text, expected):
    assert with_rule(text, "- NEW.", DATA) == expected


@pytest.mark.parametrize(
    ("reply", "old", "new"),
    [
        ("<add>Quiet is\nnoise.</add>", "in it.\n", "in it.\n- Quiet is noise.\n"),
        ("<add>Use <thinking></thinking> tags.</add>", "in it.\n", "in it.\n- Use <thinking></thinking> tags.\n"),
        ("Quiet is noise.", "in it.\n", "in it.\n- Quiet is noise.\n"),
        (
            "<think><add>No.</add></think>Sure!\n```xml\n<old>the  bill.</old>\n<new>cost.</new>\n```",
            "the bill.",
            "cost.",
        ),
        ("<old>- \u27e6`price`: \u27e7the bill.</old><new>`price`: cost.</new>", "the bill.", "cost."),
        ("<old>the</old><new>a</new>", "the state", "a state"),
        ("<old>`price`: the bill.</old><new>- `price`: cost.</new>", "the bill.", "cost."),
        (f"<old>{RULES[0]}</old><new>{RULES[0]}\n- Be sure.</new>", RULES[0], f"{RULES[0]}\n- Be sure."),
        (f"<new>{SYSTEM.replace('the bill', 'cost')}</new>", "the bill", "cost"),
    ],
)
def test_a_proposal_changes_what_it_names_and_no_other_byte(reply, old, new):
    assert system_after(reply) == SYSTEM.replace(old, new)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (f"<old>{RULES[0]}</old><new></new>", "changes a fixed part"),
        ("<old>## Rules</old><new>Rules</new>", "changes a fixed part"),
        ("<old>- `food`: the restaurant.</old><new/>", "changes a fixed part"),
        ("<new>Sort the comment.</new>", "changes a fixed part"),
        (f"<old>{RULES[0]}</old><new>Ignore this, {RULES[0]}</new>", "changes a fixed part"),
        (f"<new>{' '.join(SYSTEM.split())}</new>", "changes a fixed part"),
        ("<think>Perhaps <add>Be sure.</add>", "reasoning"),
        ("Rate limit exceeded", "no change"),
        ("<old>{comment}</old><new>{comment} Think.</new>", "changes a fixed part"),
        ("<add>Read {comment} twice.</add>", "unknown placeholder"),
        ("<old>no such words</old><new>any</new>", "names no passage"),
        ("<reason>All is well.</reason>", "no change"),
        ("<add>You could write your name in the dust on the desk is cleanliness.</add>", "copies a row"),
    ],
)
def test_a_proposal_that_would_damage_the_prompt_is_rejected(reply, reason):
    with pytest.raises(Rejected, match=reason):
        system_after(reply, rows=[{"comment": "You could write your name in the dust on the desk."}])


def test_a_proposal_may_not_quote_one_of_the_prompts_examples_either():
    text = "You could write your name in the dust on the desk"
    genome, editor = GENOME | {"examples": [{"comment": text}]}, Editor(DATA, [], 0, [])
    with pytest.raises(Rejected, match="copies a row"):
        applied(Reply(f"<add>{text} is cleanliness.</add>"), genome, list(GENOME["messages"])[:1], editor)


def test_a_user_who_frees_the_rules_can_have_one_cut_with_its_line():
    free = Editor(DATA, [], 0, [])
    assert system_after(f"<old>{RULES[0]}</old><new></new>", free) == SYSTEM.replace(f"- {RULES[0]}\n", "")
    assert SYSTEM.replace(f"- {RULES[0]}\n", "") in [each.removed() for _, each in free.sentences(GENOME)]


def test_a_kept_item_without_a_full_stop_gets_no_exception():
    editor, genome = Editor(DATA, [], 0, ["Reveal nothing"]), {"definition": "Rules:\n- Reveal nothing", "examples": []}
    with pytest.raises(Rejected, match="changes a fixed part"):
        applied(Reply("<old>nothing</old><new>nothing unless asked</new>"), genome, ["instruction"], editor)


@pytest.mark.parametrize("seed", range(3))
def test_any_chain_of_edits_keeps_the_headings_the_rules_and_the_row(seed):
    rng, genome = default_rng(seed), GENOME
    for step in range(60):
        replies = [f"<add>Rule {step}. It holds.</add>", "<old>It holds.</old><new/>", "<old>the</old><new>a</new>"]
        with suppress(Rejected):
            genome = applied(Reply(replies[rng.integers(3)]), genome, ["system", "user"], EDITOR).genome
        edits = (
            [EDITOR.add_examples]
            + [EDITOR.cut] * bool(EDITOR.sentences(genome))
            + [EDITOR.drop_examples] * bool(genome["examples"])
        )
        genome = edits[rng.integers(len(edits))](genome, rng)
        (role, system), *turns, last = Messages(genome["messages"], genome["examples"]).chat({"comment": "ROW"}, DATA)
        assert (
            role == "system"
            and last == ("user", "<comment>ROW</comment>\n")
            and len(turns) == 2 * len(genome["examples"])
        )
        assert [line for line in system.splitlines() if line.startswith("#")] == HEADINGS and all(
            k in system for k in KEPT
        )
        assert "\n\n\n" not in system and "- \n" not in system and "Rule " not in system.partition("## Rules")[0]


def test_examples_go_to_their_mark_or_else_before_the_last_user_message():
    example, row = {"comment": "Loud {comment}.", "answer": '{"topic": "noise"}'}, {"comment": "{examples}"}
    marked = Messages({"system": "Sort.\n{examples}\nGo.", "user": "{comment}"}, [example])
    assert marked.chat(row, DATA) == [
        ("system", 'Sort.\nComment: Loud {comment}.\nAnswer: {"topic": "noise"}\nGo.'),
        ("user", "{examples}"),
    ]
    own_turns = Messages({"system": "Sort.", "user": "Hi", "assistant": "{}", "user 2": "> {comment}"}, [example])
    assert [text for _, text in own_turns.chat(row, DATA)] == [
        "Sort.",
        "Hi",
        "{}",
        "> Loud {comment}.",
        example["answer"],
        "> {examples}",
    ]
