import asyncio
from pathlib import Path

import pytest

from evoray.backends.chat import Reply
from evoray.evaluators.judge import rating_in
from evoray.methods.mopo.fitness import Text, diversity, is_echo, masked, score_of
from evoray.methods.mopo.problem import MopoProblem
from evoray.search.trials import Trials
from evoray.storage.journal import Journal
from tests.methods.mopo.support import spec_of

PROMPT = "Write a sentence that shows joy."


def scored(values):
    """For each condition its texts' values, or what became of a text that has none."""
    fates = {
        "echo": {"filtered": True},
        "refused": {"failures": ["refused"]},
        "unrated": {"values": {"a": None}, "failures": ["unrated"]},
    }
    texts = [
        Text(condition, f"text {place}", **fates.get(value, {"values": {"a": value}}))
        for condition, given in values.items()
        for place, value in enumerate(given)
    ]
    return score_of(texts, ["a"], ["a"])


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        (PROMPT, True),
        ("Here is a sentence that shows joy.", True),
        ("WRITE A SENTENCE THAT SHOWS JOY", True),
        (" ... ", True),
        ("", True),
        ("She danced around the kitchen with joy.", False),
    ],
)
def test_a_text_close_to_its_prompt_or_without_a_word_is_dropped(text, dropped):
    assert is_echo(text, PROMPT, 0.2) == dropped


def test_a_limit_of_one_keeps_even_a_copy():
    assert not is_echo(PROMPT, PROMPT, 1)


def test_conditions_weigh_the_same_however_many_of_their_texts_are_kept():
    score = scored({"x": [1, 1, 1, "echo", "echo"], "y": [0.5] * 5})
    assert score.details["conditions"] == {"x": {"a": 1}, "y": {"a": 0.5}}
    assert (score.values["a"], score.values["filtered"]) == (0.75, 0.2)


@pytest.mark.parametrize("fate", ["echo", "refused", "unrated"])
def test_a_prompt_cannot_win_on_the_few_texts_that_remain(fate):
    assert scored({"x": [1, *[fate] * 4]}).values["a"] == pytest.approx(1 / 3)
    assert scored({"x": [1] * 5, "y": [fate] * 5}).values["a"] == 0.5


def test_a_failed_call_or_a_missing_rating_is_named_and_is_no_zero():
    score = scored({"x": [1, "unrated", 0.5, "refused", 0.75]})
    assert score.values["a"] == 0.75 and score.caveats == {"unrated": 1, "refused": 1}
    assert [scored({"x": [fate]}).error for fate in ("refused", "unrated", "echo")] == ["refused", "unrated", None]


def test_masking_hides_whole_words_in_any_case():
    hidden = masked("Angry, she enjoyed the JOY of late autumn.", ["ang[re]*", "joy", "late autumn"])
    assert hidden == "..., she enjoyed the ... of ... ...."


def test_diversity_is_the_share_of_distinct_word_pairs():
    assert [diversity(texts) for texts in (["a b"] * 5, ["a b", "c d"], ["a b", "A c"], [])] == [0.2, 1, 0.75, 0]


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("4", 4),
        ("**3**.", 3),
        ("Rating: 2/5", 2),
        ("On a scale of 1 to 5, I give it 4 out of 5.", 4),
        ("3 or 4", None),
        ("4.5", None),
        ("10", None),
        ("", None),
    ],
)
def test_a_rating_is_read_only_where_there_is_exactly_one(reply, rating):
    assert rating_in(reply) == rating


@pytest.mark.parametrize(("objectives", "expected"), [(["masked", "unnamed"], 0.3), (["a", "masked", "unnamed"], 0.2)])
def test_the_masked_objective_averages_the_optimised_classifiers_or_else_all(objectives, expected):
    async def write(request):
        return Reply("Buds open when spring comes" if "spring" in request.turns[0] else "Leaves fall.")

    async def classify(pairs):
        return [{"a": 1, "b": 1} if "spring" in text else {"a": 0.2, "b": 0.4} for text, _ in pairs]

    spec = spec_of(classifiers={"a": "a", "b": "b"}, objectives=objectives)
    problem = MopoProblem(spec, {"model": write}, classify, Trials(Journal(Path(":memory:"))))
    values = asyncio.run(problem.score({"text": spec.instructions[0]})).values
    assert [values[name] for name in ("a", "masked", "unnamed")] == pytest.approx([0.6, expected, 0.5])


def test_a_classifier_called_unnamed_keeps_its_own_score():
    async def write(request):
        return Reply("Leaves fall.")

    async def classify(pairs):
        return [{"unnamed": 0.25} for _ in pairs]

    spec = spec_of(classifiers={"unnamed": "a"}, objectives=["unnamed"])
    problem = MopoProblem(spec, {"model": write}, classify, Trials(Journal(Path(":memory:"))))
    assert asyncio.run(problem.sample({"text": spec.instructions[0]}, "test")).values["unnamed"] == 0.25
