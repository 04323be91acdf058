"""From a file to its kind of answer, its default metric and its start."""

import json

import pytest

from evoray.data.splits import read_dataset, with_new_test
from evoray.errors import InputError
from evoray.evaluators.prompt.resolving import resolve
from evoray.matching import Matcher
from evoray.methods.prompt.spec import PromptSpec
from evoray.prompts.instruction import filling_rules, shown
from evoray.spec.common import Data

TEAMS = ["billing", "delivery"]
MODEL = {"name": "task", "base_url": "http://127.0.0.1:1/v1"}


@pytest.fixture
def read(tmp_path):
    def read(content, match=None, name="a.json", **keys):
        text = json.dumps(content) if name == "a.json" else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text)
        return read_dataset(Data(path=str(tmp_path / name), **keys), 0, match)

    return read


def resolved(data, **keys):
    return resolve(PromptSpec(model=MODEL, data={"path": "recipe:tickets"}, **keys), data)


def rows_of(data):
    return [row for rows in data.splits.values() for row in rows]


def table(column, value, size=48):
    return [{"question": f"Case {n}", column: value(n)} for n in range(size)]


@pytest.mark.parametrize(
    ("value", "match", "metric"),
    [
        (lambda n: f"{7 * n} (kettles)", "number", "accuracy"),
        (lambda n: f"{7 * n},50", "number", "accuracy"),
        (lambda n: n / 7, "number", "accuracy"),
        (lambda n: rf"We multiply the price by the count, and get $\boxed{{{7 * n}}}$ coins.", "number", "accuracy"),
        (lambda n: 7 * n if n % 8 else "The sofa", "math", "accuracy"),
        (lambda n: rf"\sqrt{{{n}}}", "math", "accuracy"),
        (lambda n: f"$3 n + {n} m + 1$", "math", "accuracy"),
        (lambda n: f"SELECT name FROM shops WHERE day >= {n} ORDER BY taken", "sql", "accuracy"),
        (lambda n: f"MATCH (s:Shop) WHERE s.day >= {n} RETURN s.name", "exact", "accuracy"),
        (lambda n: f"Select the kettle from shelf {n} and then take it home", "exact", "rougeL"),
        (lambda n: f"2020-01-{n:02}", "exact", "accuracy"),
        (lambda n: f"{n} May", "exact", "accuracy"),
    ],
)
def test_the_true_answers_decide_the_matching_and_the_metric(read, value, match, metric):
    spec = resolved(read(table("answer", value)))
    assert (spec.match, spec.objectives) == (match, [metric, "cost"])


@pytest.mark.parametrize("column", ["score", "label"])
def test_mean_ratings_are_amounts_that_are_scored_by_their_closeness(read, column):
    data = read(table(column, lambda n: n % 26 / 5, 260))
    spec = resolved(data)
    assert (data.labels, data.scale, spec.match, spec.objectives[0]) == ([], [0, 5], "number", "closeness")
    assert spec.instructions[0].endswith("It lies between 0 and 5.")


@pytest.mark.parametrize("written", ["{:.1E}".format, lambda value: str(value).replace(".", ","), "\uff0b{}".format])
def test_ratings_may_be_written_in_other_ways_and_a_total_does_not_stretch_their_scale(read, written):
    data = read([*table("score", lambda n: written(n % 26 / 5), 104), {"question": "Total", "score": "260"}])
    assert (data.scale, resolved(data).objectives[0]) == ([0, 5], "closeness")


def test_a_word_among_ratings_is_refused_or_skipped(read):
    rows = table("score", lambda n: n % 26 / 5 if n else "#DIV/0!", 104)
    with pytest.raises(InputError, match="holds ratings, but also '#DIV/0!'"):
        read(rows)
    assert read(rows, skip_labels=["#DIV/0!"]).scale == [0, 5]


def test_few_grades_and_codes_stay_labels_unless_the_user_asks_for_numbers(read):
    assert read(table("rating", lambda n: 1 + n % 5)).labels == list("12345")
    assert len(read(table("code", lambda n: f"{1 + n % 4}.{n % 5}", 200)).labels) == 20
    data = read(table("rating", lambda n: 1 + n % 5), "number", task="text")
    assert resolved(data, match="number", objectives=["closeness"]).objectives == ["closeness"]


@pytest.mark.parametrize(("column", "repeats", "labels"), [("label", 3, 1000), ("team", 6, 1000), ("answer", 6, 0)])
def test_a_thousand_labels_are_labels(read, column, repeats, labels):
    data = read(table(column, lambda n: f"shelf_{n % 1000}", 1000 * repeats))
    row = data.splits["test"][0]
    assert len(data.labels) == labels
    assert Matcher(resolved(data).match, data)(f"The answer is {row[column]}.", row).right


def test_many_names_that_repeat_are_no_rival_of_a_few_labels(read):
    data = read([{"text": f"Case {n}", "shop": f"Shop {n % 300}", "team": TEAMS[n % 2]} for n in range(1800)])
    assert (data.inputs, data.target) == (["text", "shop"], "team")


@pytest.mark.parametrize(
    ("column", "found"),
    [
        ("spans", lambda n: [{"start": 0, "end": n, "label": "ITEM"}]),
        ("entities", lambda n: [f"Shop {n}"]),
        ("labels", lambda n: ["billing|delivery", "billing", "delivery"][n // 3 % 3]),
    ],
)
def test_a_row_without_its_list_has_none_also_on_new_rows(read, tmp_path, column, found):
    data = read([{"text": f"Case {n}"} | ({} if n % 3 else {column: found(n)}) for n in range(72)], target=column)
    empty = [row for row in rows_of(data) if row[column] == "[]"]
    matcher = Matcher(resolved(data).match, data)
    assert (
        not data.labels
        and len(empty) == 48
        and matcher("[]", empty[0]).right
        and not matcher(json.dumps(found(3)), empty[0]).right
    )
    (tmp_path / "b.json").write_text(json.dumps([{"text": "New", column: found(3)}, {"text": "Nothing"}]))
    renewed = with_new_test(data, Data(path=str(tmp_path / "b.json"), inputs="text", target=column), 0)
    assert {"text": "Nothing", column: "[]"} in renewed.splits["test"]


def test_a_missing_cell_is_no_answer_where_empty_lists_are_written_out_or_any_item_would_do(read):
    assert len(rows_of(read(table("labels", lambda n: [TEAMS, TEAMS[:1], [], None][n % 4])))) == 36
    assert len(rows_of(read(table("answers", lambda n: [f"room {n}", "hall"] if n % 4 else None)))) == 36


def test_each_question_of_squad_is_a_row_with_its_passage(read):
    def paragraph(n):
        answers = [{"text": f"Town {n}", "answer_start": 9}, {"text": f"in Town {n}", "answer_start": 6}]
        impossible = {"id": "b", "question": f"Why {n}?", "answers": [], "is_impossible": True}
        return {
            "context": f"Built in Town {n}.",
            "qas": [{"id": "a", "question": f"Where is {n}?", "answers": answers}, impossible],
        }

    data = read({"version": "2", "data": [{"title": "T", "paragraphs": list(map(paragraph, range(24)))}]})
    answers = {(row["context"], row["question"]): data.accepted(row) for row in rows_of(data)}
    assert len(answers) == 48 and answers["Built in Town 3.", "Where is 3?"] == ["Town 3", "in Town 3"]
    assert answers["Built in Town 3.", "Why 3?"] == ["unanswerable"]
    assert resolved(data).instructions[0].endswith("If there is none, reply unanswerable.")


PAIRS = [[f"Case {n}", TEAMS[n % 2]] for n in range(24)]


def test_rows_may_be_lists_that_data_columns_names(read):
    named = {"columns": ["text", "label"]}
    for data in (
        read({"train": PAIRS[:16], "test": PAIRS[16:]}, **named),
        read(PAIRS, name="a.jsonl", **named),
        read({"columns": ["text", "label"], "index": list(range(24)), "data": PAIRS}),
    ):
        assert sorted([row["text"], row["label"]] for row in rows_of(data)) == sorted(PAIRS)
    with pytest.raises(InputError, match=r"row 1 is a list.*data\.columns=\[text, label\]"):
        read(PAIRS)
    with pytest.raises(InputError, match="row 25 has 3 items"):
        read([*PAIRS, ["a", "b", "c"]], **named)


def calling(*names):
    calls = [{"id": "c", "type": "function", "function": {"name": name, "arguments": '{"n": 1}'}} for name in names]
    return {"role": "assistant", "content": "One moment.", "tool_calls": calls}


def chats(*turns, **keys):
    return [
        {"messages": [{"role": "user", "content": f"Case {n}"}, *(each(n) for each in turns)]} | keys for n in range(24)
    ]


def test_a_last_tool_call_is_the_answer_and_shared_tools_open_the_start(read):
    tools = [{"type": "function", "function": {"name": "billing"}}]
    data = read(chats(lambda n: calling(TEAMS[n % 2]), tools=tools))
    assert {"messages": "Case 0", "answer": '{"name": "billing", "arguments": {"n": 1}}'} in rows_of(data)
    assert (data.fields["name"], data.system, resolved(data).match) == (TEAMS, f"Tools: {json.dumps(tools)}", "json")
    row = next(row for row in rows_of(data) if row["messages"] == "Case 0")
    assert Matcher("json", data)(f"[{row['answer']}]", row).metrics["validity"] == 1


def test_several_tool_calls_are_a_list(read):
    data = read(chats(lambda n: calling(*TEAMS[: 1 + n % 2])))
    assert resolved(data).match == "json" and {len(json.loads(row["answer"])) for row in rows_of(data)} == {1, 2}


def test_earlier_tool_calls_and_their_results_are_shown(read):
    def answer(n):
        return {"role": "assistant", "content": [{"type": "text", "value": TEAMS[n % 2]}]}

    data = read(chats(lambda n: calling("find"), lambda n: {"role": "tool", "content": {"found": True}}, answer))
    text = 'User: Case 0\nAssistant: One moment.\n[{"name": "find", "arguments": {"n": 1}}]\nTool: {"found": true}'
    assert {"messages": text, "answer": "billing"} in rows_of(data)


def test_options_that_carry_their_letters_get_no_second_one(read):
    data = read([{"question": f"Case {n}", "options": [f"A){n}", "B)cat"], "answer": "AB"[n % 2]} for n in range(24)])
    row = next(row for row in rows_of(data) if row["question"] == "Case 1")
    assert shown(row, "options", data) == "\nA)1\nB)cat" and filling_rules(data)["options"]["each"] == "\n{text}"
    assert Matcher("label", data)("cat", row).right
    names = [{"question": f"Case {n}", "options": ["A. Smith", "J. Doe"], "answer": "AB"[n % 2]} for n in range(24)]
    assert not read(names).named_options
