"""The files of this trade: chats, nested fields, lists, options, optional inputs and split columns."""

import json

import datasets
import pytest

from evoray.data.splits import read_dataset, with_new_test
from evoray.errors import InputError
from evoray.spec.common import Data

TEAMS = ["billing", "delivery"]


@pytest.fixture
def read(tmp_path):
    def read(row, match=None, **keys):
        (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(row(n)) for n in range(24)))
        return read_dataset(Data(path=str(tmp_path / "a.jsonl"), **keys), 0, match)

    return read


def rows_of(data):
    return [row for rows in data.splits.values() for row in rows]


def chat(*turns):
    return [{"role": role, "content": text} for role, text in zip(turns[::2], turns[1::2], strict=True)]


def test_a_fine_tuning_file_gives_its_last_reply_as_the_answer_and_its_system_message_as_the_start(read, tmp_path):
    data = read(lambda n: {"messages": chat("system", "Route it.", "user", f"Case {n}", "assistant", TEAMS[n % 2])})
    assert (data.labels, data.system) == (TEAMS, "Route it.")
    assert {"messages": "Case 3", "answer": "delivery"} in rows_of(data)
    read(lambda n: {"messages": chat("system", "Route it.", "user", f"New {n}", "assistant", TEAMS[n % 2])})
    again = with_new_test(data, Data(path=str(tmp_path / "a.jsonl"), inputs=data.inputs, target=data.target), 0)
    assert {"messages": "New 3", "answer": "delivery"} in again.splits["test"]


def test_earlier_turns_and_a_system_message_that_varies_are_part_of_the_input(read):
    def row(n):
        turns = [("system", f"Shop {n}"), ("human", "Hi"), ("gpt", "Yes?"), ("human", "Late!"), ("gpt", TEAMS[n % 2])]
        return {"conversations": [{"from": role, "value": text} for role, text in turns]}

    text = "System: Shop 0\nUser: Hi\nAssistant: Yes?\nUser: Late!"
    assert {"conversations": text, "answer": "billing"} in rows_of(read(row))


def test_a_chat_with_a_label_beside_it_keeps_its_last_reply(read):
    data = read(lambda n: {"chat": chat("user", f"Case {n}", "assistant", "Sorry."), "label": TEAMS[n % 2]})
    assert {"chat": "User: Case 0\nAssistant: Sorry.", "label": "billing"} in rows_of(data)


def test_a_last_reply_that_is_the_label_is_never_shown(read):
    data = read(lambda n: {"chat": chat("user", f"Case {n}", "assistant", TEAMS[n % 2].title()), "label": TEAMS[n % 2]})
    assert {"chat": "Case 0", "label": "billing"} in rows_of(data)


@pytest.mark.parametrize(
    "row",
    [
        lambda question, answer: {"messages": chat("user", question, "assistant", answer)},
        lambda question, answer: {"prompt": chat("user", question), "completion": chat("assistant", answer)},
        lambda question, answer: {"input": question, "output": answer},
    ],
)
def test_a_true_answer_that_a_model_wrote_loses_its_thoughts_and_its_fence(read, row):
    assert read(lambda n: row(f"Case {n}", f"<think>Hm {n}</think>\n{TEAMS[n % 2]}")).labels == TEAMS
    data = read(lambda n: row(f"Case {n}", f'```json\n{{"n": {n}}}\n```'))
    assert sorted(json.loads(each[data.target])["n"] for each in rows_of(data)) == list(range(24))


def test_an_evals_file_gives_labels_where_each_list_has_one_answer(read):
    data = read(lambda n: {"input": chat("user", f"Is {n} odd?"), "ideal": [["No", "no"], ["Yes", "yes"]][n % 2]})
    assert data.labels == ["No", "Yes"] and {"input": "Is 1 odd?", "ideal": "Yes"} in rows_of(data)


def test_a_nested_field_is_named_by_its_path_and_never_guessed(read):
    def row(n):
        return {"data": {"text": f"Case {n}"}, "annotations": [{"result": [{"choices": [TEAMS[n % 2]]}]}]}

    data = read(row, inputs="data.text", target="annotations.0.result.0.choices.0")
    assert data.labels == TEAMS and list(map(data.title, [*data.inputs, data.target])) == ["text", "choices"]
    for keys in ({}, {"inputs": "data.body", "target": "annotations"}):
        with pytest.raises(InputError, match=r"named as in data\.text, annotations\.0\.result\.0\.choices"):
            read(row, **keys)


@pytest.mark.parametrize(
    ("target", "value", "lists", "set_labels"),
    [
        ("labels", lambda n: [TEAMS, TEAMS[:1], TEAMS[::-1], []][n % 4], "all", TEAMS),
        ("output", lambda n: [TEAMS, TEAMS[:1], TEAMS[1:]][n % 3], "all", TEAMS),
        ("labels", lambda n: str([TEAMS, TEAMS[:1], TEAMS[1:]][n % 3]), "all", TEAMS),
        ("label", lambda n: ["billing|delivery", "billing", "delivery"][n % 3], "all", TEAMS),
        ("label", lambda n: ["billing, delivery", "billing", "delivery"][n % 3], "all", TEAMS),
        ("label", lambda n: [TEAMS, TEAMS[:1], TEAMS[::-1]][n % 3], "all", TEAMS),
        ("labels", lambda n: ["billing, delivery", "delivery, billing"][n % 2], "all", TEAMS),
        ("answer", lambda n: [f"room {n}", f"the room {n}"], "any", []),
        ("answers", lambda n: {"text": [f"room {n}", f"hall {n}"], "answer_start": [0, 9]}, "any", []),
        ("ideal", lambda n: [f"room {n}", f"hall {n}"] if n % 4 == 0 else f"room {n}", "any", []),
    ],
)
def test_a_list_of_answers_is_a_set_or_a_choice_of_accepted_ones(read, target, value, lists, set_labels):
    data = read(lambda n: {"text": f"Case {n}", target: value(n)})
    assert (data.lists, data.set_labels, data.labels, len(rows_of(data))) == (lists, set_labels, [], 24)


def test_lists_that_could_mean_either_are_a_question_that_match_answers(read):
    def row(n):
        return {"text": f"Sort {n + 1}, {n}", "answer": [n, n + 1]}

    with pytest.raises(InputError, match="Set match=exact if any one item is right, match=set"):
        read(row)
    assert [read(row, match).lists for match in ("exact", "set", "json")] == ["any", "all", None]


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("labels", lambda n: [n % 2, n // 2 % 2, n // 4 % 2]),
        ("labels", lambda n: [n % 2, 1 - n % 2]),
        ("ner_tags", lambda n: ["O", "B-PER", "O", "B-LOC"][n % 3 :]),
        ("output", lambda n: [["a", "b"], ["b", "a"], ["c", "a", "b"]][n % 3]),
    ],
    ids=["multi-hot", "one-hot", "a tag for each token", "a ranking"],
)
def test_lists_whose_order_may_count_are_a_question_and_stay_whole_as_json(read, target, value):
    def row(n):
        return {"text": f"Case {n}", target: value(n)}

    with pytest.raises(InputError, match="match=json if their order counts"):
        read(row, target=target)
    rows = rows_of(read(row, "json", target=target))
    assert all({"text": f"Case {n}", target: json.dumps(value(n))} in rows for n in range(24))


def test_each_multi_hot_vector_is_a_class_of_its_own(read):
    vectors = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    assert len(read(lambda n: {"text": f"Case {n}", "labels": vectors[n % 3]}, task="classification").labels) == 3


def test_labels_with_commas_of_their_own_stay_labels(read):
    labels = ["Home, garden", "Food, drink", "Toys"]
    assert read(lambda n: {"text": f"Case {n}", "label": labels[n % 3]}).labels == sorted(labels)


@pytest.mark.parametrize(
    ("answer", "first"),
    [(lambda n: n % 3, "0"), (lambda n: 1 + n % 3, "1"), (lambda n: "ABC"[n % 3], "A"), (lambda n: f"x{n}", "A")],
)
def test_options_in_a_list_are_named_as_the_target_counts_them(read, answer, first):
    data = read(lambda n: {"question": f"Case {n}", "choices": [f"x{n}", "y", "z"], "answer": answer(n)})
    assert (data.options, data.first_option) == ("choices", first)


@pytest.mark.parametrize("choices", [lambda n: ["Yes", "No", "Maybe"], lambda n: [f"x{n}", "y", "z"] if n else ["x"]])
def test_options_may_be_the_same_in_all_rows_or_single_in_one(read, choices):
    data = read(lambda n: {"question": f"Case {n}", "choices": choices(n), "answer": n % 3})
    assert (data.inputs, data.options, data.first_option) == (["question", "choices"], "choices", "0")


def test_an_instruction_that_all_rows_have_is_their_system_message(read):
    data = read(lambda n: {"instruction": "Translate it.", "system": "v2", "input": f"In {n}", "output": f"Out {n}"})
    assert (data.inputs, data.system) == (["input"], "Translate it.")


@pytest.mark.parametrize("inputs", [False, True])
@pytest.mark.parametrize(
    "names", ["question expected difficulty", "problem solution level", "text response category", "question sql db"]
)
def test_a_label_beside_a_possible_answer_is_not_taken_for_the_target(read, names, inputs):
    columns = names.split()
    with pytest.raises(InputError, match=r"Set data\.target"):
        read(lambda n: dict(zip(columns, [f"q{n}", f"a{n}", n % 2], strict=True)), inputs=columns[:inputs])


def test_a_label_beside_two_plain_texts_is_the_target(read):
    assert read(lambda n: {"subject": f"s{n}", "body": f"b{n}", "problem_type": TEAMS[n % 2]}).labels == TEAMS
    assert read(lambda n: {"question": f"q{n}", "choices": [f"x{n}", "y"], "key": "AB"[n % 2]}).target == "key"


def test_places_that_could_count_from_0_or_1_are_a_question(read):
    with pytest.raises(InputError, match="from 0 or from 1"):
        read(lambda n: {"question": f"Case {n}", "choices": [f"x{n}", "y", "z"], "answer": 1 + n % 2})


def test_small_counts_are_numbers_and_the_numbers_of_classes_are_labels(read):
    assert not read(lambda n: {"question": f"Case {n}", "answer": n % 4}).labels
    assert not read(lambda n: {"question": f"Case {n}", "target": 4 + n % 4}).labels
    assert read(lambda n: {"question": f"Case {n}", "label": n % 4}).labels == list("0123")


def test_rows_without_an_optional_input_are_kept(read):
    data = read(lambda n: {"instruction": f"Do {n}", "input": f"With {n}" * (n < 5), "output": f"Done {n}"})
    assert (data.inputs, len(rows_of(data))) == (["instruction", "input"], 24)


@pytest.mark.parametrize("target", ["label", "intent_id"])
def test_a_column_of_splits_gives_the_splits(read, target):
    data = read(lambda n: {"text": f"Case {n}", target: n // 4 % 2, "split": ["train", "Train", "dev", "test"][n % 4]})
    assert (data.inputs, data.target, list(map(len, data.splits.values()))) == (["text"], target, [12, 6, 6])
    assert {int(row["text"][5:]) % 4 for row in data.splits["test"]} == {3}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (lambda n: {"text": f"t{n}", "class_id": n % 3, "source": ["web", "mail"][n % 2]}, "Set data.target"),
        (
            lambda n: {"text": f"t{n}", "team": TEAMS[n % 2], "note": f"Sent to {TEAMS[n % 2]} at {n}"},
            "give the answer",
        ),
        (lambda n: {"text": f"t{n}", "label": n % 2, "split": ["train", "test", "spare"][n % 3]}, "has 'spare'"),
        (lambda n: {"text": f"t{n}", "target": ["Oslo, Rome", "Rome, Oslo"][n % 2]}, "varying order.*match=set"),
    ],
)
def test_a_guess_that_could_be_wrong_is_a_question(read, row, message):
    with pytest.raises(InputError, match=message):
        read(row)


@pytest.mark.parametrize(("splits", "sizes"), [(["test"], [12, 6, 6]), (["validation", "test"], [18, 6, 24])])
def test_a_hub_set_may_have_lists_of_labels_and_no_train_split(monkeypatch, splits, sizes):
    features = datasets.Features(text=datasets.Value("string"), labels=datasets.List(datasets.ClassLabel(names=TEAMS)))

    def rows(name):
        columns = {"text": [f"{name} {n}" for n in range(24)], "labels": [[0], [1], [1, 0]] * 8}
        return datasets.Dataset.from_dict(columns, features)

    monkeypatch.setattr(datasets, "load_dataset", lambda *name: {name: rows(name) for name in splits})
    data = read_dataset(Data(path="owner/set"), 0)
    assert (data.set_labels, list(map(len, data.splits.values()))) == (TEAMS, sizes)
