"""Answers as models phrase them."""

import json
import random
from fractions import Fraction
from itertools import product

import pytest

from evoray.backends.chat import Reply
from evoray.data.cells import without_thoughts
from evoray.data.dataset import Dataset
from evoray.matching import Matcher
from evoray.matching.labels import match_label
from evoray.matching.numbers import is_number, number_in
from evoray.matching.texts import plain
from evoray.operators.text.replies import after_thoughts

TEAMS = ["billing", "delivery", "tech support"]


def matched(kind, truth, answer, question="", cut_off=False, labels=(), **keys):
    return Matcher(kind, Dataset(["q"], "a", labels, {}, **keys))(answer, {"q": question, "a": truth}, cut_off)


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("Positive.", "positive"),
        ("**very positive**", "very positive"),
        ("The review is very positive, I think", "very positive"),
        ("negative\nIt is far from positive.", "negative"),
        ("It isn't negative but positive", "positive"),
        ("Label: C++", "c++"),
        ("not positive", None),
        ("This is not a very positive review", None),
        ("positive or negative", None),
        ("positively", None),
        ("not **positive**", None),
        ("It is not 'positive'", None),
        ("It cannot be positive", None),
        ("I would not say it is positive", None),
        ("Mood: negative\nThe start was positive.", "negative"),
        ("Negative. Only the start was positive.", "negative"),
        ("Paid twice", "paid_twice?"),
        ("Anything but positive", None),
        ("Far from positive.", None),
        ("I can't tell whether this is positive", None),
        ("Positive: no\nNegative: yes", "negative"),
        ("Very-positive", "very positive"),
    ],
)
def test_free_text_is_matched_to_a_label(answer, label):
    assert match_label(answer, ["positive", "very positive", "negative", "c++", "paid_twice?"]) == label


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("I cannot give a class", None),
        ("There is no way to tell", None),
        ("No, it is off.", "no"),
        ("It is (A).", "A"),
        ("The answer is A because of this", "A"),
        ("No it does not", "no"),
        ("The answer is A based on the passage.", "A"),
        ("The answer is no given the passage.", "no"),
        ("The answer is a matter of taste.", None),
        ("I'd go with B.", "B"),
        ("I’d need more information.", None),
        ("A seems best; B is too small", "A"),
        ("B is correct. A and D are wrong.", "B"),
        ("A is wrong.", None),
        ("B) Rome\n\nExplanation:\nA) Paris is in France", "B"),
        ("A) Paris is in France\nB) Rome is in Italy", None),
    ],
)
def test_a_word_of_the_sentence_is_no_label(answer, label):
    assert match_label(answer, ["A", "B", "D", "yes", "no"]) == label


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("She has 3 + 4 = 7 apples.", 7),
        ("It costs $1,250.00.", 1250),
        ("48/2 = 24\n#### 72", 72),
        ("So $\\boxed{1{,}200}$ in 3 days", 1200),
        ("The answer is **-5**, after 2 steps.", -5),
        ("The answer is 3 * 6 = 18.", 18),
        ("Answer: 18. It took 2 steps.", 18),
        ("It fell to \u22124 degrees", -4),
        ("pages 3-4", 4),
        ("about .5, at most 3/4", Fraction(3, 4)),
        ("1,2,3", 3),
        ("Here is the answer:\n\n1. Add 9 and 9.\nSo she makes $18.", 18),
        ("Answer: 18\n- 16 eggs are laid\n- 9 are sold", 18),
        ("Answer: 16 eggs minus 7 is 9, so she makes $18.", 18),
        ("She makes **$18** from 9 eggs.", 18),
        ("\\boxed{\\frac{1}{2}}", Fraction(1, 2)),
        ("The answer is $-5$ after 3 days", -5),
        ("I do not know...", None),
        ("4 out of 5", 4),
        ("I give it **4** out of 5 stars.", 4),
        ("12 - because 3 boxes hold 4 each", 12),
        ("12\nThere are 3 boxes of 4.", 12),
        ("16 - 3 = 13", 13),
        ("1. Kettles: 2\n2. Spoons: 2\nIn all you have **4**.", 4),
        ("<answer>7</answer> of 9", 7),
        ("You have seven things.", 7),
        ("No one can tell.", None),
        ("Answer: 18 (9 x 2)", 18),
        ("Final answer: 72 clips in 2 months", 72),
        ("18. She sells 9 eggs at $2 each.", 18),
        ("18 dollars\n\nExplanation: 9 eggs at $2 each", 18),
        ("48 (April) + 24 (May) = 72", 72),
        ("2 kettles\n3 spoons\nThat makes 5.", 5),
        ("She makes 18, since she sells 9 eggs for 2 each.", 18),
        ('{"answer":18,"confidence":0.9}', 18),
        ('Here: {"eggs": 9, "answer": 18, "reasoning": "9 at 2"}', 18),
        ("#### 1. Find the eggs\n16-7=9\n#### 2. Money\n9*2=18", 18),
        ("The answer is 1. It took 2 tries.", 1),
        ("The area is 25 m^2", 25),
        ("温度是-5度", -5),
        ("\\boxed{1,\\!000}", 1000),
        ("two hundred", 200),
        ("Two thousand three hundred and forty-one", 2341),
        ("There is only one.", 1),
        ("18. No wait, 20.", 20),
        ("Answer: 3 boxes of 4 make 12", 12),
        ("2 (apples) and 3 (pears) are 5 fruits", 5),
        ("3 or 4", None),
        ("The answer is between 3 and 4.", None),
        ("It's not 5", None),
        ("Step 1: count.\nStep 2: add.\nI cannot tell.", None),
    ],
)
def test_the_number_of_an_answer(answer, number):
    assert number_in(answer) == number


def test_true_numbers_and_exact_answers():
    assert all(map(is_number, ["7", "-0.5", "$1,000", "12%", "Half of 4\n#### 2"]))
    assert not any(map(is_number, ["7 cats", "v1.2", "2020-01-01"]))
    assert plain('The answer is: **"New  York."**') == plain("new york") != plain("York")
    assert plain("C++") != plain("C#") and plain("-5") != plain("5")


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("Billing - though it touches on delivery too.", "billing"),
        ("Billing, because the delivery was charged twice.", "billing"),
        ("**Tech support** (it is no billing matter, nor one of delivery)", "tech support"),
        ("It is billing, although it mentions delivery.", "billing"),
        ("Team: billing; the delivery was fine", "billing"),
        ("It names delivery and billing. So the answer is delivery.", "delivery"),
        ("Delivery? Hardly: a double charge is at stake, so it goes to billing.", "billing"),
        ("Both delivery and **billing** come up.", "billing"),
        ("Delivery is named, and billing too.\n\nbilling", "billing"),
        ("billing\nWait. Final answer: delivery", "delivery"),
        ("billing\n\nTicket: It is late.\nAnswer: delivery", "billing"),
        ('```json\n{"reason": "delivery was charged twice", "team": "Billing"}\n```', "billing"),
        ("Perhaps delivery. <answer>billing</answer>", "billing"),
        ("Billing, delivery or tech support.", None),
        ("The answer is billing or delivery.", None),
        ("Billing: no\nDelivery: no", None),
        ("Billing and delivery both fit.", None),
        ("Billing - charged twice.\nDelivery, on the other hand, was fine.", "billing"),
        ("Reasoning: the delivery went fine.\nCategory: billing\nConfidence: high", "billing"),
        ("The delivery went fine.\nTeam: billing\nI hope that helps.", "billing"),
        ('Here is the classification in JSON: {"team":"billing","reason":"delivery went fine"}', "billing"),
        ('{"runner_up": "delivery", "label": "billing"}', "billing"),
        ('{"first": "delivery", "second": "billing"}', None),
        ('{"team": "billing", "score": 0.9}', "billing"),
        ("Billing. No wait, delivery.", "delivery"),
    ],
)
def test_a_label_is_told_from_its_reasons(answer, label):
    assert match_label(answer, TEAMS) == label


@pytest.mark.parametrize(
    ("answer", "labels", "label"),
    [
        ("这条评论是好评。", ["好评", "差评"], "好评"),
        ("这不是好评，而是差评", ["好评", "差评"], "差评"),
        ("好评，虽然有点像差评", ["好评", "差评"], "好评"),
        ("これは肯定ではありません。否定です。", ["肯定", "否定"], "否定"),
        ("이 리뷰는 긍정입니다.", ["긍정", "부정"], "긍정"),
        ("รีวิวนี้เป็นเชิงบวกครับ", ["เชิงบวก", "เชิงลบ"], "เชิงบวก"),
        ("4 out of 5", list("12345"), "4"),
        ("4/5", list("12345"), "4"),
        ("On a scale of 1 to 5, it gets a 2.", list("12345"), "2"),
        ("4 - it has 2 flaws", list("12345"), "4"),
        ("1. Kettles: 2\n2. Spoons: 2\nIn all you have **4**.", list("12345"), "4"),
        ("2 kettles and 3 spoons make 5", list("12345"), "5"),
        ("I would take class 0, not 1", ["0", "1"], "0"),
        ("4.5", list("12345"), None),
        ("3 or 4", list("12345"), None),
        ("-1", ["-1", "1"], "-1"),
        ("没有负面", ["正面", "负面"], None),
        ("这条评论是正面的，没有负面内容。", ["正面", "负面"], "正面"),
    ],
)
def test_labels_in_other_scripts_and_numbers_as_labels(answer, labels, label):
    assert match_label(answer, labels) == label


@pytest.mark.parametrize("answer", ["This isn't spam.", "not-spam", "It is not a spam message.", "Non-spam"])
def test_a_denial_names_the_label_that_denies_the_same(answer):
    assert match_label(answer, ["spam", "not spam"]) == "not spam"


@pytest.mark.parametrize(
    "answer",
    [
        "four out of five",
        "4 of 5",
        "4 (out of 5)",
        "4 on a 5-point scale",
        "4 on a 1-5 scale",
        "4 stars. The reviewer had 2 complaints.",
        "Stars: 4\nThere are 2 complaints.",
        '{"rating":4,"confidence":1}',
        '{"label": 4, "score": 0.9}',
    ],
)
def test_a_rating_is_told_from_its_scale_and_its_reasons(answer):
    assert match_label(answer, list("12345")) == "4"


@pytest.mark.parametrize(
    "answer",
    [
        "B",
        "(B)",
        "b)",
        "B.",
        "Option B",
        "(B) green tea",
        "Green tea",
        "It is green tea.",
        "(A) is off, so the answer is (B).",
    ],
)
@pytest.mark.parametrize("question", ["Which?\n(A) milk\n(B) green tea", "Which? A. milk B. green tea"])
def test_an_option_counts_by_its_letter_or_its_text(answer, question):
    assert matched("label", "(B)", answer, question, labels=["(A)", "(B)"]).right
    assert not matched("label", "(A)", answer, question, labels=["(A)", "(B)"]).right


@pytest.mark.parametrize("answer", ["1", "green tea", "1. green tea", "B"])
def test_an_option_in_a_list_counts_by_its_place_or_its_text(answer):
    listed = {"question": '["milk", "green tea"]', "options": "q"}
    assert matched("label", "1", answer, **listed, labels=["0", "1"], first_option="0").right
    assert matched("exact", "green tea", answer.replace("1", "B"), **listed).right
    assert not matched("exact", "milk", answer.replace("1", "B"), **listed).right


@pytest.mark.parametrize(
    ("options", "answer", "label"),
    [
        (["red", "green"], "B", "green"),
        (["green", "red"], "(B)", "red"),
        (["red", "green"], "B. green", "green"),
        (["red", "mauve"], "B", "mauve"),
        (["2", "1"], "A", "2"),
        (["2", "1"], "1", "1"),
    ],
)
def test_a_letter_names_its_option_where_the_labels_are_the_texts(options, answer, label):
    labels = ["1", "2"] if label.isdigit() else ["green", "red"]
    match = matched("label", label, answer, json.dumps(options), labels=labels, options="q")
    assert (match.right, match.label) == (True, label)


@pytest.mark.parametrize(("answer", "label"), [("3", "3"), ("7", "3"), ("0. 3", "0"), ("3 (option 0)", "0")])
def test_an_options_number_goes_before_the_same_number_as_another_options_text(answer, label):
    listed = {"question": '["3", "4", "0", "7"]', "options": "q", "first_option": "0"}
    assert matched("label", label, answer, **listed, labels=list("0123")).right


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ('["delivery", "billing"]', True),
        ('```json\n{"labels": ["Billing", "delivery"]}\n```', True),
        ("Delivery, billing", True),
        ("Labels: billing and delivery.", True),
        ("- billing\n- delivery", True),
        ("It is about billing and delivery, and not tech support.", True),
        ("billing", False),
        ('["billing", "delivery", "returns"]', False),
        ("None", False),
        ("billing\ndelivery", True),
        ("Sure, billing and delivery.", True),
        ('{"billing":true,"delivery":true,"tech support":false}', True),
        ("billing: yes\ndelivery: yes\ntech support: no", True),
        ("billing: yes\ndelivery: no", False),
        ("billing, delivery, refunds", False),
    ],
)
def test_a_set_counts_in_any_order_and_layout(answer, right):
    assert matched("set", '["billing", "delivery"]', answer, lists="all", set_labels=TEAMS).right == right


@pytest.mark.parametrize(
    "answer",
    [
        "Paris, Trinidad and Tobago, Rome and Oslo",
        "Cities:\nParis\nRome\nOslo\nTrinidad and Tobago\n\nThat is all.",
        "```python\n['Paris', 'Rome', 'Oslo', 'Trinidad and Tobago']\n```",
        "[Paris, Rome, Oslo, Trinidad and Tobago]",
    ],
)
def test_a_set_of_free_texts_counts_in_any_layout(answer):
    assert matched("set", '["Oslo", "Paris", "Rome", "Trinidad and Tobago"]', answer).right


def test_a_set_may_be_empty_and_earns_a_part_of_its_f1():
    assert all(matched("set", "[]", answer, set_labels=TEAMS).right for answer in ("[]", "None of them."))
    half = matched("set", "billing|delivery", "billing", set_labels=TEAMS)
    assert half.metrics == pytest.approx({"f1": 2 / 3, "precision": 1, "recall": 0.5})
    assert not matched("set", "billing", "I cannot tell.", set_labels=TEAMS).found


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ('{"n":2.0,"ok":true,"tags":["a"]}', True),
        ('Here {it} is:\n```json\n{\n  "tags": ["a"], "ok": true,\n  "n": 2\n}\n```\nSee [1].', True),
        ('{"n": 2, "ok": 1, "tags": ["a"]}', False),
        ('{"n": 2, "ok": true}', False),
        ('{"n": 2, "ok": true, "tags": ["a"]}\nWith no data it would be {}', True),
        ('{"n": 2, "ok": true, "tags": ["a"]}\n{}', True),
    ],
)
def test_json_is_compared_as_data(answer, right):
    assert matched("json", '{"ok": true, "n": 2, "tags": ["a"]}', answer).right == right


@pytest.mark.parametrize(
    ("answer", "right", "found"),
    [
        ("the teal kettle", True, True),
        ("Teal kettle. It stands in the room.", True, True),
        ("Let me look.\nThe answer is: teal kettle", True, True),
        ("a lamp", False, True),
        ("It holds a teal kettle or a lamp", False, False),
    ],
)
def test_any_accepted_answer_counts(answer, right, found):
    match = matched("exact", '["teal kettle", "the teal kettle"]', answer, lists="any")
    assert (match.right, match.found) == (right, found)


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        ("38x", "38x - 5", False),
        ("38x", "38x (x+1)", False),
        ("SELECT a FROM t", "SELECT a FROM t\nWHERE x = 1", False),
        ("SELECT a FROM t", "Here:\n```sql\nSELECT a FROM t\n```", True),
        ("Ada", "Ada. No wait, it was Bob.", False),
        ("Ada", "Ada (or Bob)", False),
        ("Ada", "Ada\nBob", False),
        ("Ada", "Ada - she wrote the notes", True),
        ("Ada", "The author is **Ada**.", True),
        ("Ada", "The author is not **Ada**.", False),
        ("Ada", '{"answer":"Ada"}', True),
        ("Ada", '{"author":"Ada"}', True),
    ],
)
def test_an_exact_answer_may_stand_in_prose_but_not_be_continued(truth, answer, right):
    assert matched("exact", truth, answer).right == right


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<thought>", "</thought>\n"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("analysis", "assistantfinal"),
    ],
)
def test_other_marks_of_thought_are_known(opening, closing):
    assert without_thoughts(f"{opening}The answer is delivery? No.{closing}billing") == "billing"
    assert without_thoughts(f"{opening}The answer is delivery? No") == ""
    assert after_thoughts(Reply(f"{opening}I shorten it.{closing}Route it.")) == "Route it."


@pytest.mark.parametrize("text", ["analysis", "analysis shows billing", "analysisResult", "Analysis: It is billing"])
def test_the_word_analysis_opens_no_thought(text):
    assert without_thoughts(text) == text


@pytest.mark.parametrize(
    ("kind", "truth", "answer"),
    [
        ("number", "14", "2 * 7 = 14\n#### 14\n\nQuestion: A cat has 2 toys and finds 3.\nAnswer: 5\n#### 5"),
        ("number", "14", "It costs 14 coins.\n\nQ: And a cat?\nA: The answer is 5."),
        ("number", "14", "Here are the 2 steps:\nProblem: two of them\nAnswer: 14"),
        ("number", "14", "Step 1\nQuestion: What do two kettles cost?\nAnswer: 14"),
        ("label", "billing", "Answer: billing\n\nQuestion: It is late.\nFinal answer: delivery"),
        ("json", '{"a": 1}', '{"a": 1}\n\nQuestion: And a cat?\n{"a": 2}'),
        ("exact", "Cats\nQuestion: Why do they purr?", "Cats\nQuestion: Why do they purr?"),
    ],
)
def test_a_question_that_the_model_makes_up_after_its_answer_does_not_count(kind, truth, answer):
    assert matched(kind, truth, answer, "What do two kettles cost?", labels=TEAMS).right


def test_a_leading_article_does_not_count():
    assert matched("exact", "kettle guild", "The kettle guild.").right and matched("exact", "the guild", "Guild").right
    assert not matched("exact", "+ b", "a + b").right and not matched("exact", "A", "The").right


CALL = {"name": "refund", "arguments": {"item": "kettle"}}


@pytest.mark.parametrize(("kind", "truth"), [("json", CALL), ("json", [CALL]), ("exact", [CALL])])
def test_a_tool_call_counts_alone_or_in_a_list(kind, truth):
    def right(calls):
        return matched(kind, json.dumps(truth), json.dumps(calls)).right

    assert right(CALL) and right([CALL])
    assert not right([CALL, CALL | {"name": "track"}]) and not right([CALL | {"arguments": {"item": "lamp"}}])


def test_thoughts_are_no_answer_even_without_their_opening_tag():
    assert without_thoughts("It may be delivery.\n</think>\n\nbilling") == "billing"
    assert without_thoughts("<think>It may be delivery") == ""


@pytest.mark.parametrize(
    ("kind", "truth", "settled", "open_ended"),
    [
        ("label", "billing", "Billing - though it touches on", "It might be about billing, but let me"),
        ("number", "7", "#### 7\nNext question: what", "First 3, then 7"),
        ("exact", "Oslo", "Oslo\nIt is the capital of", "Oslo"),
        ("json", '{"a": 1}', '{"a": 1}\nThe key a is', 'Perhaps {"a": 1}, or'),
    ],
)
def test_a_reply_that_is_cut_off_counts_only_where_it_has_settled_its_answer(kind, truth, settled, open_ended):
    assert matched(kind, truth, settled, cut_off=True, labels=TEAMS).right
    assert not matched(kind, truth, open_ended, cut_off=True, labels=TEAMS).found


@pytest.mark.parametrize(
    ("kind", "answer", "labels"),
    [
        ("label", "Billing: the ticket does not", ["billing", "delivery"]),
        ("label", "Analysis: delivery, which the customer", ["billing", "delivery"]),
        ("label", "Billing - no charge.\nDelivery - the", ["billing", "delivery"]),
        ("label", "Option A: Paris is the capital", ["A", "B"]),
        ("label", "A. Paris is in France, so", ["A", "B"]),
        ("label", "1. The review praises the", ["1", "2"]),
        ("number", "#### 1. Find the eggs left. She has", []),
        ("number", "1.\nFirst, count the", []),
        ("number", "She has 9, so the answer is 18. But", []),
        ("number", "#### 1", []),
        ("set", "billing, delivery", []),
    ],
)
def test_a_reply_that_is_cut_off_while_it_works_towards_its_answer_has_none(kind, answer, labels):
    assert not matched(kind, "1", answer, cut_off=True, labels=labels).found


@pytest.mark.long
@pytest.mark.parametrize(
    "piece",
    [
        "not billing ",
        "**1** ",
        "answer is ",
        "{",
        '{"a":',
        "[",
        "\n",
        " ",
        "1",
        "#",
        "<answer>",
        "好",
        "a: ",
        "billing, ",
        "1. a\n",
        "```\n",
        "(",
        "answer:\n",
        "\\boxed{",
        "2^",
        "1 000,",
    ],
)
def test_a_huge_reply_is_matched(piece):
    """A matcher whose time grew with the square of the length would not come back from these."""
    answer = piece * (200_000 // len(piece)) + "\nx"
    truths = {"label": "delivery", "number": "7", "exact": "Oslo", "json": '{"b": 1}', "set": '["delivery"]'}
    truths |= {"math": "$y + 9$", "sql": "SELECT a FROM t"}
    for (kind, truth), cut_off in product(truths.items(), (False, True)):
        assert not matched(kind, truth, answer, cut_off=cut_off, labels=TEAMS, set_labels=TEAMS).right


@pytest.mark.parametrize("seed", range(3))
def test_a_true_answer_matches_itself_and_no_text_breaks_the_matcher(seed):
    rng = random.Random(seed)

    def text(most):
        return "".join(rng.choices("abAB 019.,:-_/+()[]{}*\"'\\\n$#é好²", k=rng.randint(1, most))).strip() or "x"

    for _ in range(300):
        labels = list({" ".join(text(6).split()) for _ in range(3)})
        assert all(match_label(label, labels) == label for label in labels)
        assert match_label(text(30), labels) in (*labels, None)
        truth, value = text(12), {text(4): [text(4), rng.random()]}
        assert matched("exact", truth, truth).right
        assert matched("json", json.dumps(value), json.dumps(value, indent=rng.randint(0, 4))).right
        assert matched("set", json.dumps(labels), json.dumps(labels[::-1]), set_labels=labels).right
        assert isinstance(number_in(text(30)), Fraction | None)
