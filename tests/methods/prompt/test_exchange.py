"""What a capable operator answered in a whole search of examples/json-answer.

exchange.jsonl has each brief, the reply, the parent, and the system message that the reply became. The replies are
model-written, by a large hosted model that saw the briefs alone.
"""

import json
import re
from pathlib import Path

import pytest

from evoray.backends.chat import Reply
from evoray.operators.text.editing import Editor
from evoray.operators.text.patches import applied
from evoray.prompts.rules import rules_in
from tests.methods.prompt.hotel import DATA, RULES, SYSTEM, USER

EXCHANGE = list(map(json.loads, Path(__file__).with_name("exchange.jsonl").read_text(encoding="utf-8").splitlines()))
EDITOR = Editor(DATA, [], 0, rules_in({"messages": {"system": SYSTEM, "user": USER}}, DATA))


@pytest.mark.parametrize("turn", EXCHANGE, ids=range(len(EXCHANGE)))
def test_each_reply_becomes_the_prompt_that_it_means(turn):
    shown = [{"comment": text} for text in re.findall(r"<mistake>\nComment: (.*)", turn["brief"])]
    child = applied(Reply(turn["reply"]), turn["parent"], ["system", "user"], EDITOR, shown)
    system, user = child.genome["messages"].values()
    assert (system, user) == (turn["child"], USER) and child.reason in turn["reply"]
    written = re.findall(r"<(?:new|add)>(.+?)</", turn["reply"])
    assert written and all(text.strip() in system for text in (*written, *RULES))
