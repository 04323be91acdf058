"""Which key goes where, and what a role inherits."""

import pytest

import evoray
from evoray.backends.client import Client
from evoray.engine.specs import read_spec
from evoray.spec.language_model import Model
from tests.support import KEY, error, is_operator, steady


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("https://eu.api.openai.com/v1", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://myapi.openai.com/v1", None),
        ("http://127.0.0.1:8000/v1", None),
    ],
)
def test_by_default_only_openai_gets_a_key(url, variable):
    model = Model(name="m", base_url=url)
    assert model.key_variable == variable and (Client(model, "model")._key == KEY) == bool(variable)


def test_another_server_gets_nothing_of_the_openai_account_and_the_run_says_so(endpoint, tmp_path, capsys, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Team-Key: {KEY}")
    evoray.run(endpoint.spec(generations=0), out=tmp_path)
    assert not any(KEY in value for value in endpoint.headers)
    assert f"Key: none is sent to {endpoint.url}." in capsys.readouterr().err


def test_a_named_key_goes_to_its_url_in_every_role(endpoint, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "ours")
    own = {"model.api_key_env": "TEAM_KEY", "operator": {"name": "mock", "base_url": endpoint.url}}
    evoray.run(endpoint.spec(generations=0), own, out=tmp_path)
    assert endpoint.keys == {"ours"} and f"Key: TEAM_KEY is sent to {endpoint.url}." in capsys.readouterr().err


def test_a_server_that_wants_a_key_names_the_cure_and_resume_applies_it(endpoint, tmp_path):
    endpoint.answer = lambda body: steady(body) if KEY in endpoint.keys else error(401)
    with pytest.raises(evoray.RunError, match=r"needs a key .* model\.api_key_env=NAME"):
        evoray.run(endpoint.spec(), out=tmp_path)
    assert evoray.resume(tmp_path, {"model.api_key_env": "OPENAI_API_KEY"}).status == "finished"


def test_the_operator_and_the_judge_inherit_nothing_that_shapes_an_answer(endpoint, tmp_path):
    shaping = {"response_format": {"type": "json_object"}, "stop": ["\n"], "max_tokens": 5, "guided_choice": ["a"]}
    shaping |= {"regex": "a|b", "n_predict": 3, "nvext": {"guided_json": {}}, "generation_config": '{"max_length": 9}'}
    body = shaping | {"provider": {"data_collection": "deny"}}
    spec = read_spec(endpoint.spec(method="prompt"), {"model.extra_body": body})
    assert spec.operator.extra_body == spec.judge.extra_body == {"provider": body["provider"]}
    evoray.run(endpoint.spec(generations=0), {"model.extra_body": body}, out=tmp_path)
    assert {(is_operator(each), "response_format" in each) for each in endpoint.calls} == {(True, False), (False, True)}
