from functools import partial

import pytest

from evoray import recipes
from evoray.engine.changes import changed_spec, check_comparable
from evoray.engine.specs import read_spec
from evoray.errors import InputError
from evoray.spec.functions import imported
from evoray.spec.reading import parse_overrides
from evoray.spec.text import DEFAULT_OPERATOR
from tests.support import SMALL_SEARCH

URL = "http://127.0.0.1:1/v1"


def small(*assignments):
    return read_spec(SMALL_SEARCH, parse_overrides(assignments))


@pytest.mark.parametrize("name", recipes.names())
def test_a_printed_recipe_is_the_recipe(name, tmp_path):
    (tmp_path / "spec.yaml").write_text(recipes.text(name), encoding="utf-8-sig", newline="\r\n")
    needed = {} if name == "mopo" else {"data.path": "x", "model.name": "y"}
    needed = {"start": "x = 1", "evaluate": "checks:score"} if name == "text" else needed
    assert read_spec(tmp_path / "spec.yaml", needed) == read_spec(name, needed)


def test_the_instoptima_recipe_has_the_papers_settings():
    spec = read_spec("instoptima", {"data.path": "x"})
    assert (spec.population, spec.generations, spec.finetune, spec.operator.temperature) == (100, 10, "every", 1)
    assert spec.training.model_dump() == {"epochs": 3, "learning_rate": 5e-5, "batch_size": 16, "weight_decay": 0.01}


def test_lambdas_and_partials_get_names_of_their_own_that_show_no_argument():
    variation = [lambda rng: 1, lambda rng: 2, partial(max, key="secret"), partial(max, key="other")]
    spec = read_spec({"method": "custom", "problem": dict, "variation": variation})
    assert [imported(name, "variation") for name in spec.variation] == variation and "secret" not in str(spec)


def test_overrides_are_yaml_and_keep_their_neighbours():
    spec = read_spec("instoptima", parse_overrides(["data.path=a=b", "data.limit={test: null}", "data.limit.train=5"]))
    assert (spec.data.path, spec.data.limit.model_dump()) == ("a=b", {"train": 5, "validation": 1000, "test": None})


def test_values_are_read_as_people_type_them():
    spec = small("data.labels={0: no, 1: yes}", "guidance=off", "instructions=Sort it.", "training.learning_rate=1e-4")
    assert (spec.data.labels, spec.guidance) == ({"0": "no", "1": "yes"}, False)
    assert (spec.instructions, spec.training.learning_rate) == (["Sort it."], 1e-4)
    assert small("data.labels={true: spam, false: ham}").data.labels == {"true": "spam", "false": "ham"}
    assert small("data.labels.0=a", "data.labels.1=b").data.labels == {"0": "a", "1": "b"}


def test_the_operator_is_the_tasks_endpoint_or_else_embedded():
    assert (small().operator.name, small().operator.base_url) == (DEFAULT_OPERATOR, None)
    spec = small("model.name=big", f"model.base_url={URL}/", "model.api_key_env=MY_KEY", "model.max_tokens=3")
    assert (spec.operator.name, spec.operator.base_url, spec.operator.api_key_env) == ("big", URL, "MY_KEY")
    assert spec.operator.max_tokens is None
    assert small(f"model.base_url={URL}", "operator.name=small").operator.base_url is None


def test_an_operator_elsewhere_is_not_sent_the_tasks_key():
    spec = small(
        f"model.base_url={URL}", "model.api_key_env=MY_KEY", "operator={name: b, base_url: 'http://127.0.0.1:2'}"
    )
    assert spec.operator.key_variable is None


def test_an_operator_that_moves_away_leaves_the_tasks_key_behind():
    spec = small(f"model.base_url={URL}", "model.api_key_env=MY_KEY", "model.extra_body={top_k: 1}")
    moved = changed_spec(spec, {"operator.base_url": "http://127.0.0.1:2/v1"})
    assert (moved.operator.api_key_env, moved.operator.extra_body, moved.model) == (None, {}, spec.model)


@pytest.mark.parametrize("also", [{}, {"operator.base_url": "http://127.0.0.1:2/v1/"}])
def test_an_endpoint_in_both_roles_moves_as_one_and_its_key_follows_only_if_named_again(also):
    spec = small(f"model.base_url={URL}", "model.api_key_env=MY_KEY")
    moved = changed_spec(spec, {"model.base_url": "http://127.0.0.1:2/v1"} | also)
    assert moved.operator.base_url == moved.model.base_url == "http://127.0.0.1:2/v1"
    assert moved.operator.api_key_env is moved.model.api_key_env is None
    named = changed_spec(spec, {"model.base_url": "http://127.0.0.1:2/v1", "model.api_key_env": "MY_KEY"} | also)
    assert named.operator.api_key_env == named.model.api_key_env == "MY_KEY"


@pytest.mark.parametrize("change", [{"model.max_tokens": 900}, {"model.extra_body": {"reasoning_effort": "low"}}])
def test_what_changes_the_answers_can_change_only_until_a_row_is_scored(change):
    spec = small(f"model.base_url={URL}")
    check_comparable(spec, changed_spec(spec, change), scored=False)
    with pytest.raises(InputError, match="once rows are scored"):
        check_comparable(spec, changed_spec(spec, change), scored=True)


@pytest.mark.parametrize("change", [{"seed": 1}, {"model.name": "x"}, {"data.limit.test": 1}, {"model.base_url": URL}])
def test_what_would_make_scores_incomparable_cannot_change(change):
    with pytest.raises(InputError, match=f"{next(iter(change))}.*cannot"):
        check_comparable(small(), changed_spec(small(), change), scored=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("population: 4\npopulation: 8", "line 2: population is given twice"),
        ("data:\n\tpath: x", "not valid YAML at line 2"),
        ("evolve: [head, *.layer.5]", "in double quotes"),
        ("- a", "holds no `key: value` lines"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("instructions:\n  - Answer this: {text}", "instructions.0: expected text. Put it in double quotes"),
    ],
)
def test_a_broken_spec_file_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_spec(tmp_path / "spec.yaml")


def test_words_that_look_like_numbers_stay_as_typed_and_counts_read_them():
    overrides = parse_overrides(
        ["data.labels={007: 010, 1:30: 2024-05-01}", "population=010", "training.learning_rate=1e-4"]
    )
    spec = read_spec(SMALL_SEARCH, overrides)
    assert spec.data.labels == {"007": "010", "1:30": "2024-05-01"}
    assert (spec.population, spec.training.learning_rate) == (10, 1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data:\n\tpath: a.csv", "line 2.*no tabs"),
        ('data: {path: "C:\\Users\\a.csv"}', "single quotes"),
        ("seed: " + "[" * 5000 + "]" * 5000, "20 levels deep"),
        ("seed: &loop [*loop]", "20 levels deep"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "100,000 values"),
        ("#" * 2**21, "limited to 1 MiB"),
        (f"a: &a {'x' * 500_000}\ninstructions: [{'*a,' * 5000}]", "1 MiB of text"),
        ("seed: !!int abc", "line 1: the value is not a valid int"),
        ("seed: !!timestamp abc", "the value is not a valid timestamp"),
        ("seed: !!bool abc", "the value is not a valid bool"),
        ("a." * 400 + "b: 1", "20 levels deep"),
    ],
    ids=["tab", "backslash", "nested", "loop", "aliases", "large", "long aliases", "int", "time", "bool", "dots"],
)
def test_a_mistyped_or_outsized_file_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_spec(tmp_path / "spec.yaml")


def test_any_file_is_read_as_an_instruction_and_a_missing_one_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "SYSTEM_PROMPT").write_text("Be brief.")
    sentence = "Follow the rules in docs/style.md"
    assert read_spec(SMALL_SEARCH, {"instructions": ["SYSTEM_PROMPT", sentence]}).instructions == [
        "Be brief.",
        sentence,
    ]
    for name in ("My Prompts/system.md", "system.mdx"):
        with pytest.raises(InputError, match="cannot read the file"):
            read_spec(SMALL_SEARCH, {"instructions": [name]})
