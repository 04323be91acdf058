"""From an operator's reply to a candidate, and from several gains to one text."""

import random

import pytest

from evoray.backends.chat import Reply
from evoray.operators.edits.merging import merged
from evoray.operators.edits.replies import edited, fenced
from evoray.search.operators import Rejected

OLD = "def double(x):\n    return x + x\n"
NEW = "def double(x):\n    return 2 * x\n"
MARKED = "import math\n\ndef area(r):\n    # EVOLVE-BLOCK-START\n    return 3 * r * r\n    # EVOLVE-BLOCK-END\n"
EXACT = MARKED.replace("3 *", "math.pi *")


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


@pytest.mark.parametrize(
    "said",
    [
        NEW,
        f"Sure, here it is:\n```python\n{NEW}```\nHope that helps!",
        f"<think>```python\nx = 1\n```</think>~~~\n{NEW}~~~",
        f"```python\n{NEW}```\nUse it so:\n```python\nprint(double(2))\n```",
        f"Before:\n```python\n{OLD}```\nAfter:\n```python\n{NEW}```",
        f"I multiply.\n{edit('    return x + x', '    return 2 * x')}",
        f"```\n{edit('x + x', '2 * x')}\n```",
        edit("        return x + x", "        return 2 * x"),
    ],
)
def test_fences_and_chatter_never_reach_the_candidate(said):
    assert edited(OLD, Reply(said))[0] == NEW
    assert edited(OLD.replace("\n", "\r\n"), Reply(said))[0] == NEW.replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("old", "said", "reason"),
    [
        (OLD, f"```python\n{NEW}", "no whole code block"),
        ("SELECT * FROM t;", "I add a filter.\nSELECT * FROM t WHERE id = 1;", "no whole code block"),
        ("Say:\n```\na\n```\nEnd.", "I change it.\nSay:\n```\nb\n```\nEnd.", "no whole code block"),
        (OLD, f"{edit('x + x', '2 * x')}\n<<<<<<< SEARCH\ndouble\n=======\ntwice", "malformed"),
        (OLD, f"Here you go: {NEW}", "syntax error"),
        (OLD, "```\ndef double(x:\n```", "syntax error"),
        ('{"size": 1}', '```json\n{"size": }\n```', "syntax error"),
        (OLD, edit("return y", "return z"), "matches nothing"),
        (OLD, edit("x", "y"), "several places"),
        (OLD, "<<<<<<< SEARCH\n    return x + x\n=======\n    return 2 * x", "malformed"),
        (MARKED, edit("import math", "import os"), "outside the marked region"),
        (MARKED, fenced(EXACT.replace("import math", "import os")), "outside the marked region"),
        (MARKED, "```\nimport math\n\ndef area(r):\n    return 0\n```", "lost a marker"),
    ],
)
def test_a_reply_that_gives_no_whole_text_is_rejected(old, said, reason):
    with pytest.raises(Rejected, match=reason):
        edited(old, Reply(said))


@pytest.mark.parametrize("block", [EXACT, EXACT.replace("import math", ""), "return math.pi * r * r"])
def test_only_the_marked_region_changes(block):
    assert edited(MARKED, Reply(fenced(block)))[0] == EXACT


def test_a_short_text_is_not_replaced_by_an_example_of_its_use():
    assert (
        edited(".*", Reply("```\n[0-9]+\n```\nUse it so:\n```python\nimport re\nre.match(p, '7')\n```"))[0] == "[0-9]+"
    )


def test_a_text_keeps_its_own_fences():
    new = "Reply like this:\n```json\n{}\n```\nBe brief."
    for said in (fenced(new), f"```markdown\n{new}\n```", f"```\n{new}\n```"):
        assert edited("Reply like this:\n```json\n[]\n```", Reply(f"I add a rule.\n{said}")) == (new, "I add a rule.")


@pytest.mark.parametrize("seed", range(20))
def test_changes_to_different_lines_merge_in_any_order(seed):
    rng, lines = random.Random(seed), [f"line {place}" for place in range(12)]
    changes = {place: rng.choice([[], [f"new {place}"], [f"a {place}", f"b {place}"]]) for place in range(0, 12, 2)}

    def text(places):
        return "\n".join(new for at, line in enumerate(lines) for new in (changes[at] if at in places else [line]))

    result = text([])
    for place in rng.sample(list(changes), len(changes)):
        result = merged(text([]), result, text([place]))
    assert result == text(changes)


def test_a_conflicting_change_is_left_out_whole():
    assert merged("a\nb\nc\nd", "a\nB\nc\nd", "a\nX\nc\nD") == "a\nB\nc\nd"
    assert merged("Be kind. Be brief.", "Be warm. Be brief.", "Be kind. Be exact.") == "Be warm. Be exact."
