"""The rating in a judge's reply."""

import pytest

from evoray.evaluators.judge import rating_in


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("4 - it has 2 flaws", 4),
        ("Rating: 4. Only 1 word is off.", 4),
        ("4.0", 4),
        ("Four", 4),
        ("I'd give it a 4, since it has 2 typos.", 4),
        ("From 1 (not at all) to 5 (fully), it is a 3.", 3),
        ("1. The text is gibberish.", 1),
        ("1. The text is fluent and right, so I rate it 5", 5),
        ("1. The text is fluent.\n2. It is right.\nRating: 5", 5),
        ("It has 2 typos and 3 errors.", None),
        ("1. The text has 2 typos.", None),
    ],
)
def test_a_rating_is_told_from_the_other_numbers_of_a_reply(reply, rating):
    assert rating_in(reply) == rating


@pytest.mark.parametrize(("reply", "rating"), [("4. The text is", 4), ("Rating: 4\nThe", 4), ("1. The text is", None)])
def test_a_reply_that_is_cut_off_has_to_open_with_its_rating(reply, rating):
    assert rating_in(reply, cut_off=True) == rating
