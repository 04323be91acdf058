import json
from itertools import combinations

import pytest

from evoray.data.roles import roles_of, with_confirmation
from evoray.data.splits import read_dataset, with_new_test
from evoray.errors import InputError
from evoray.spec.common import Data


def rows(numbers, spelling=str):
    return [{"text": spelling(f"it is row {n}, here"), "label": "ab"[n % 2]} for n in numbers]


def numbers(data, *names):
    return {int("".join(filter(str.isdigit, row["text"]))) for name in names for row in data.splits[name]}


@pytest.fixture
def folder(tmp_path_factory):
    def write(**splits):
        path = tmp_path_factory.mktemp("data")
        for name, table in splits.items():
            (path / f"{name}.json").write_text(json.dumps(table))
        return Data(path=str(path))

    return write


SPELLINGS = [str, str.upper, lambda text: text.replace(" ", "  ", 1), lambda text: text.replace(",", " ,")]


def test_rows_that_differ_in_case_or_spacing_are_cut_into_one_split(folder):
    data = read_dataset(folder(train=[row for each in SPELLINGS for row in rows(range(100), each)]), 0)
    assert [len(numbers(data, name)) for name in data.splits] == [50, 25, 25]
    assert len(numbers(data, *data.splits)) == 100


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_given_splits_share_no_row_and_test_keeps_all_of_its_own(folder, spelling):
    spec = folder(train=rows(range(60)), validation=rows(range(50, 80), spelling), test=rows(range(70, 90)))
    data = read_dataset(spec, 0)
    assert [numbers(data, name) for name in data.splits] == [{*range(50)}, {*range(50, 70)}, {*range(70, 90)}]


def test_a_validation_file_that_copies_the_test_file_is_replaced_by_rows_of_train(folder):
    data = read_dataset(folder(train=rows(range(40)), validation=rows(range(40, 60)), test=rows(range(40, 60))), 0)
    assert len(numbers(data, "validation") & {*range(40)}) == 10 and numbers(data, "test") == {*range(40, 60)}


def test_a_confirmation_counts_a_repeated_row_once(folder):
    data = with_confirmation(read_dataset(folder(train=rows(range(200)) * 3), 0), 0.9)
    assert len(data.splits["confirmation"]) == len(numbers(data, "confirmation")) > 50
    assert numbers(data, "confirmation").isdisjoint(numbers(data, "lessons"))


def test_rows_keep_their_roles_through_a_chain_of_runs_on_a_growing_file(folder):
    runs, earlier = [], {}
    for seed, size in enumerate([400, 410, 600]):
        runs.append(with_confirmation(read_dataset(folder(train=rows(range(size))), seed, earlier=earlier), 2 / 3))
        earlier = roles_of(runs[-1])
    for before, after in combinations(runs, 2):
        assert numbers(before, "train", "validation").isdisjoint(numbers(after, "test"))
        assert numbers(before, "lessons", "validation").isdisjoint(numbers(after, "confirmation"))
        assert numbers(before, "train").isdisjoint(numbers(after, "validation"))
    assert [len(runs[-1].splits[name]) for name in ("validation", "test", "confirmation")] == [150, 150, 150]


def test_a_given_test_file_loses_the_rows_that_shaped_the_inherited_prompts(folder):
    first = with_confirmation(read_dataset(folder(train=rows(range(100))), 0), 2 / 3)
    later = folder(train=rows(range(200, 300)), test=rows(range(110)))
    assert numbers(read_dataset(later, 0, earlier=roles_of(first)), "test") == {*range(100, 110)} | numbers(
        first, "test"
    )
    with pytest.raises(InputError, match="too few validation rows are left"):
        read_dataset(folder(train=first.splits["train"]), 0, earlier=roles_of(first))


@pytest.mark.parametrize("given", [["validation"], ["test"], ["validation", "test"]])
def test_a_pipeline_is_scored_only_on_rows_outside_the_train_file(folder, given):
    others = {name: rows(range(200 * place, 200 * place + 200)) for place, name in enumerate(given, start=1)}
    data = read_dataset(folder(train=rows(range(200)), **others), 0, outside_train=True)
    scored = [numbers(data, name) for name in ("lessons", "validation", "confirmation", "test")]
    assert min(map(len, scored)) >= 20 and min(map(min, scored)) >= 200
    assert sum(map(len, scored)) == len(set().union(*scored)) == 200 * len(given)


def test_new_rows_that_the_search_has_seen_do_not_test_it(folder):
    data = read_dataset(folder(train=rows(range(100))), 0)
    new = folder(train=rows(range(120), str.upper)).model_copy(update={"inputs": ["text"], "target": "label"})
    assert numbers(with_new_test(data, new, 0), "test") == numbers(data, "test") | {*range(100, 120)}
