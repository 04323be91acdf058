"""Numbers in every notation, formulas and queries."""

import builtins
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from evoray.data.dataset import Dataset
from evoray.evaluators.prompt.forms import BARE, form_of
from evoray.matching import Matcher
from evoray.matching.formulas import values_of
from evoray.matching.numbers import number_in
from evoray.search.outcomes import Outcome

GERMAN = "Ein Lager verkauft 13 Kisten zu je 1000 Euro. Wie hoch ist der Umsatz?"
ENGLISH = "A depot sells some of its crates this week. How much does it take in all?"


def matched(truth, answer, question=ENGLISH, kind="math", cut_off=False, **keys):
    row = {"q": question, "a": truth}
    return Matcher(kind, Dataset(["q"], "a", [], {"train": [row]}, **keys))(answer, row, cut_off)


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("7,5", 7.5),
        ("Es kostet 18,00 Euro.", 18),
        ("1.234,50 €", 1234.5),
        ("1.234.567", 1234567),
        ("12\u202f000 euros", 12000),
        ("12 000,5", 12000.5),
        ("CHF 1'234.50", 1234.5),
        ("12,34,567", 1234567),
        ("0,125", 0.125),
        ("1,250", 1250),
        ("1.250", 1.25),
        ("١٢", 12),
        (r"\boxed{10\,000}", 10000),
        ("1.2 million", 1200000),
        ("It made $3.5 billion in sales.", 3500000000),
        ("11 hundred thousand", 1100000),
        ("1,2 Millionen", 1200000),
        ("3 Mio. Euro", 3000000),
        ("2 mil millones", 2000000000),
        ("5 lakh", 500000),
        ("120万", 1200000),
        ("1亿2000万", 120000000),
        ("5千克", 5),
        ("3 millionaires", 3),
        ("5 miles", 5),
        ("1.3e6", 1300000),
        ("1.2 x 10^6", 1200000),
        ("1.5 × 10⁻³ m", Fraction(3, 2000)),
        (r"\boxed{1.2 \times 10^{6}}", 1200000),
        (r"\boxed{1.2 \text{ million}}", 1200000),
        ("3 1/2 kg", 3.5),
        ("3½", 3.5),
        (r"\boxed{-2\frac{1}{2}}", -2.5),
        (r"\boxed{\dfrac12}", 0.5),
        (r"The side is $\sqrt{16}$.", 4),
        (r"\boxed{\sqrt[3]{-8}}", -2),
        (r"\boxed{35^{10}}", 35**10),
        (r"\boxed{9 \times 2}", 18),
        (r"\boxed{5 \cdot 3 \text{ apples}}", 15),
        (r"\boxed{x = 5}", 5),
        (r"\boxed{18 \text{ dollars}}", 18),
        (r"\boxed{\$1,800}", 1800),
        (r"\boxed{25\,\mathrm{m}^2}", 25),
        (r"\boxed{90^\circ}", 90),
        (r"\boxed{25\%}", 25),
        ("25 m²", 25),
        ("2x = 10, so x = 5", 5),
        ("She spends $5 a day.", 5),
        ("18 - a bargain", 18),
    ],
)
def test_a_number_is_read_in_any_notation(answer, number):
    assert number_in(answer) == number


@pytest.mark.parametrize(
    "formula",
    [
        r"14\pi",
        r"14π",
        r"\sqrt{14}",
        r"√14",
        r"sqrt(14)",
        r"14\sqrt{3}",
        r"14^{10}",
        r"2^14",
        r"x+14",
        r"14x",
        r"14i",
        r"\frac{14}{3}",
        r"14*pi",
        r"-14+\sqrt{4}",
    ],
)
@pytest.mark.parametrize("form", ["{}", r"\boxed{{{}}}", "The answer is ${}$.", "7 * 2 = 14, so the area is {}."])
def test_a_formula_is_not_one_of_its_numbers(formula, form):
    assert not matched("14", form.format(formula), kind="number").right


@pytest.mark.parametrize(
    "formula", [r"k+14", r"14\alpha", r"(3, 14)", r"x > 14", r"\pm 14", r"\log 14", "14!", "3+14", "3:14"]
)
def test_all_of_a_box_is_the_answer(formula):
    assert not matched("14", rf"\boxed{{{formula}}}", kind="number").right


@pytest.mark.parametrize(
    ("truth", "answer", "question", "right"),
    [
        ("13000", "13.000 Euro", GERMAN, True),
        ("1.25", "1,250 kg", GERMAN, True),
        ("3.142", "3.142", GERMAN, True),
        ("13000", "13.000", ENGLISH, False),
        ("1.25", "1,250", ENGLISH, False),
        ("5,50", "5.5", GERMAN, True),
        ("2", "2 million", "How many million people live there?", True),
        ("2", "2 million", ENGLISH, False),
        ("14", "It takes 14 minutes to pack all 2 kettles.", "One takes 7 minutes. How long do 2 take?", True),
        ("2", "It takes 14 minutes to pack all 2 kettles.", "One takes 7 minutes. How long do 2 take?", False),
        ("2", "What is left is 14 - 12 = 2", "He has 2 bags of 7, and uses a dozen.", True),
    ],
)
def test_the_question_settles_what_a_reply_leaves_open(truth, answer, question, right):
    assert matched(truth, answer, question).right == right


def test_a_file_with_decimal_commas_groups_its_thousands_with_points():
    rows = [{"q": "?", "a": "13.000"}, {"q": "?", "a": "5,50"}]
    matcher = Matcher("number", Dataset(["q"], "a", [], {"train": rows}))
    assert [matcher(answer, rows[0]).right for answer in ("13000", "13.000", "13")] == [True, True, False]


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        ("0.2222222222", "2/9", True),
        ("0.0952380952", "2/21", True),
        ("43.98", r"14\pi", True),
        ("1/3", "0.3333333", True),
        ("0.30000000000000004", "0.3", True),
        ("1/3", "0.33", False),
        ("0.3", "1/3", False),
        ("44", r"14\pi", False),
        ("2.25", "2.254", False),
        ("18446744073709551617", "2^64", False),
        ("13 (kettles)", "13", True),
        ("13 (kettles)", "13 kettles", True),
        ("13 (kettles)", "14 kettles", False),
        ("5 km", "5", True),
        ("5 km", "It is 5 kilometres in all.", True),
        ("5 km", "5 m", False),
        ("25 m²", "25 square meters", True),
        ("20 °C", "20 degrees", True),
        ("3 pm", "3 am", False),
        ("5 May", "5 June", False),
        (r"So it costs $\boxed{14}$ coins for 2.", "14", True),
        (r"So it costs $\boxed{14}$ coins for 2.", "2", False),
        ("(1,000.50)", "-1000.5", True),
        ("14.5-", "14.5", False),
        ("$26$", "26", True),
        ("The sofa", "the sofa.", True),
        ("The sofa", "9", False),
    ],
)
def test_a_true_number_may_be_rounded_have_a_unit_or_end_a_solution(truth, answer, right):
    assert matched(truth, answer).right == right


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        (r"\frac{1}{3}", r"The chance is \(\boxed{\frac{1}{3}}\).", True),
        (r"\sqrt{5}", r"So it is \boxed{\sqrt{5}}", True),
        (r"\frac{\sqrt{2}}{2}", r"\boxed{\dfrac{1}{\sqrt 2}}", True),
        (r"\sqrt{5}", "5", False),
        ("$3 n+1$", r"\boxed{3n + 1}", True),
        ("$3 n+1$", "The price is $1 + 3n$.", True),
        ("$3 n+1$", "3n+2", False),
        ("$3 n+1$", "3m+1", False),
        ("$3 n+1$", r"\boxed{3(n + 1) - 2}", False),
        ("x^2 - 1", r"\boxed{\left(x-1\right)(x+1)}", True),
        ("y = 2x + 1", "y = 1 + 2x", True),
        ("y = 2x + 1", "2x + 1", True),
        ("x + y = 1", "1", False),
        ("2 + 3i", "3i + 2", True),
        (r"\left(3, \frac{\pi}{2}\right)", r"\boxed{(3, \pi/2)}", True),
        ("(1, 2)", "(2, 1)", False),
        (r"[1, \infty)", r"\boxed{(1, \infty)}", False),
        (r"\{1, \sqrt{2}\}", r"\boxed{\sqrt{2}, 1}", True),
        (r"\binom{n}{2}", r"\boxed{\binom {n} {2}}", True),
        (r"\binom{n}{2}", r"\boxed{\binom{2}{n}}", False),
        (r"So \boxed{\text{Evelyn}}.", r"\boxed{Evelyn}", True),
        (r"So \boxed{\text{dog}}.", r"\boxed{god}", False),
        ("2020-01-02", "2020-02-01", False),
    ],
)
def test_formulas_are_compared_by_their_values(truth, answer, right):
    assert matched(truth, answer, "Simplify 3(n + 1) - 2.").right == right


@pytest.mark.parametrize(
    "formula",
    [
        "9^9^9^9",
        "9^{9^{9^{9}}}",
        "1^{9^{99}}",
        "(10^{300})!",
        "1e999^{1e999}",
        "1e99999999999",
        r"\frac{1}{0}",
        "(" * 140 + "2" + ")" * 140,
        "2^{999}" * 40,
        "__import__('os').getpid()",
    ],
)
def test_no_formula_is_run_as_code_or_needs_a_timeout(formula, monkeypatch):
    assert matched("x + 1", "1 + x").right and matched("5 km", "5 thousand km, or 1,5").found
    for name in ("eval", "exec"):
        monkeypatch.setattr(builtins, name, lambda *code: pytest.fail("The reply was evaluated."))
    with ThreadPoolExecutor(1) as thread:
        for truth in ("7", "x + 1"):
            assert not thread.submit(matched, truth, rf"\boxed{{{formula}}}").result(timeout=10).right


def test_no_text_breaks_the_reading_of_numbers_and_formulas():
    rng = random.Random(0)
    pieces = [
        r"0",
        r"1",
        r"25",
        r"000",
        r".",
        r",",
        r"/",
        r"-",
        r"+",
        r"^",
        r"!",
        r"=",
        r"(",
        r")",
        r"[",
        r"]",
        r"{",
        r"}",
        r"x",
        r"e",
        r"i",
        r"万",
        r"½",
        r"²",
        r"٣",
        r"\frac",
        r"\sqrt",
        r"\pi",
        r"\ln",
        r"\boxed{",
        r"$",
        r"million",
        r"km",
    ]
    for _ in range(3000):
        text = "".join(rng.choices([*pieces, " "], k=rng.randint(1, 9))).strip() or "x"
        assert isinstance(number_in(text), Fraction | None) and isinstance(values_of(text), tuple | None)
        assert matched(text, text).right or "\\boxed" in text, text


def test_a_rating_earns_its_closeness():
    scores = [matched("1.4", answer, scale=[0, 5]).metrics["closeness"] for answer in ("1.4", "1.9", "90", "Hm.")]
    assert scores == pytest.approx([1, 0.9, 0, 0])


QUERY = "SELECT s.name, SUM(o.total) AS taken FROM shops s JOIN orders o ON o.shop = s.id WHERE o.day >= 2 AND s.city = 'Oslo' GROUP BY s.name ORDER BY taken DESC LIMIT 5"  # noqa: E501


@pytest.mark.parametrize(
    ("old", "new", "right"),
    [
        ("SELECT s.name,", "select  S.`Name` ,\n", True),
        ("o.day >= 2 AND s.city = 'Oslo'", 's.city = "Oslo" AND 2 <= o.day', True),
        ("o.shop = s.id", "s.id = o.shop", True),
        (" JOIN orders o", " INNER JOIN orders AS o", True),
        ("taken", "revenue", True),
        ("LIMIT 5", "LIMIT 5;", True),
        (">= 2", "< 2", False),
        (">= 2", "> 2", False),
        ("DESC", "ASC", False),
        ("'Oslo'", "'oslo'", False),
        (" AND ", " OR ", False),
        (" JOIN", " LEFT JOIN", False),
        ("o.shop = s.id", "s.shop = o.id", False),
        ("LIMIT 5", "LIMIT 5; DROP TABLE shops", False),
        (" LIMIT 5", "", False),
    ],
)
@pytest.mark.parametrize("form", ["{}", "Here it is:\n```sql\n{}\n```\nIt joins two tables.", "SQL: {}\n\nIt sums."])
def test_a_query_is_compared_by_its_syntax_tree(old, new, right, form):
    assert matched(QUERY, form.format(QUERY.replace(old, new)), kind="sql").right == right


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        ("SELECT a FROM t ORDER BY a", "SELECT T1.a FROM t AS T1 ORDER BY T1.a ASC", True),
        ("SELECT x.a FROM t x JOIN u y ON x.k = y.k", "SELECT t.a FROM t JOIN u ON t.k = u.k", True),
        ("SELECT x.a FROM t x JOIN t y ON x.k = y.j", "SELECT y.a FROM t x JOIN t y ON x.k = y.j", False),
        (
            "SELECT a FROM t x WHERE b > (SELECT AVG(b) FROM t y WHERE y.k = x.k)",
            "SELECT a FROM t x WHERE b > (SELECT AVG(b) FROM t y WHERE y.k = y.k)",
            False,
        ),
        ("SELECT a FROM t WHERE (a OR b) AND c", "SELECT a FROM t WHERE a OR b AND c", False),
        ("SELECT a FROM t WHERE (a OR b) AND c", "SELECT a FROM t WHERE c AND (b OR a)", True),
        ("SELECT a FROM t", "SELECT a FROM t" + " JOIN u" * 60, False),
        ("UPDATE t SET a = b", "UPDATE t SET b = a", False),
        ("SELECT a FROM t", "SELECT a FROM t\n\nWHERE b", False),
        ("SELECT a FROM t", "SELECT " + "(" * 500 + "a" + ")" * 500 + " FROM t", False),
    ],
)
def test_aliases_do_not_count_and_what_they_refer_to_does(truth, answer, right):
    assert matched(truth, answer, kind="sql").right == right


def test_a_query_that_is_cut_off_counts_only_once_it_has_ended():
    assert matched("SELECT a FROM t", "SELECT a FROM t;\nThis reads", kind="sql", cut_off=True).right
    assert not matched("SELECT a FROM t", "SELECT a FROM t", kind="sql", cut_off=True).found
    assert not matched("SELECT a FROM t", "I cannot tell.", kind="sql").found


@pytest.mark.parametrize(
    ("kind", "truth", "wrong"), [("sql", "SELECT a FROM t", "SELECT b FROM t"), ("math", "x+1", "x")]
)
def test_a_wrong_query_or_formula_is_no_change_of_form(kind, truth, wrong):
    assert form_of(Outcome(wrong, {"accuracy": 0}), kind, [truth]) == BARE


def test_plain_labels_and_numbers_need_none_of_the_parsers():
    program = """
import sys
from evoray.data.dataset import Dataset
from evoray.matching import Matcher
for kind, truth, answer in [("label", "yes", "Yes."), ("label", "4", "4"), ("number", "1.5", "The answer is 1.5.")]:
    assert Matcher(kind, Dataset(["q"], "a", [truth, "0"], {}))(answer, {"q": "?", "a": truth}).right
print(sorted({"babel", "lark", "sqlglot", "sympy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
