import json
import socket

import pytest

import evoray
from tests.support import KEY, SMALL_SEARCH, arguments, completion, is_operator, steady


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *arguments, **settings: pytest.fail("Ray was started"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("populaton=4", "populaton is not a key of the spec. Did you mean population?"),
        ("data.limit.val=4", "Did you mean data.limit.validation?"),
        ("modle.name=x", "Did you mean model.name?"),
        ("population=1", "population: Input should be greater than or equal to 2"),
        ("population=true", "population:"),
        ("actors=0", "actors: expected auto or a whole number above 0"),
        ("finetune=all", "'none', 'recommended', 'finalists' or 'every'"),
        ("finetune=every", "Set finetune=none"),
        ("scoring=labels", "Set scoring=generate"),
        ("generations", "has no `=`"),
        ("instructions=[oops", "instructions: not valid YAML"),
        ("instructions=[a, a]", "the same entry twice"),
        ("instructions=Give it #1 priority", "Put the text in double quotes"),
        ("instructions=Answer this: why?", "Put it in double quotes"),
        ("data.path=~Downloads/x.csv", "there is no file or folder"),
        ("data=file.csv", "data is a section"),
        ("data.path=null", "data.path is missing"),
        ("data.path=missing.csv", "there is no file or folder"),
        ("data.target=mood", "The columns are 'ticket', 'team'"),
        ("objectives=[rouge1]", "classification has no 'rouge1'. It has performance"),
        ("model.base_url=localhost:8000", "expected a URL such as"),
        (f"model.base_url=http://me:{KEY}@127.0.0.1/v1", "use api_key_env"),
        (f"model.api_key={KEY}", "Did you mean model.api_key_env?"),
        (f"model.api_key_env={KEY}", "and not a key"),
        (f"operator.api_key_env={KEY}", "and not a key"),
    ],
)
def test_bad_input_is_refused_in_a_few_lines_before_anything_is_spent(cli, endpoint, tmp_path, setting, message):
    ran = cli("run", SMALL_SEARCH, *arguments(endpoint.spec()), setting, "--out", tmp_path / "run")
    assert ran.exit_code == 2
    assert message in ran.stderr
    assert len(ran.output.partition("Error: ")[2].splitlines()) in (1, 2) and KEY not in ran.output
    assert not endpoint.calls and not (tmp_path / "run").exists()


@pytest.mark.parametrize("role", ["model", "operator"])
def test_a_dead_url_is_named_and_the_corrected_command_can_use_the_folder(cli, endpoint, tmp_path, role):
    command = ["run", SMALL_SEARCH, *arguments(endpoint.spec()), "--out", tmp_path / "run"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        ran = cli(*command, f"{role}.name=mock", f"{role}.base_url={url}")
    assert (ran.exit_code, endpoint.calls) == (2, [])
    assert f"{role}.base_url: nothing answers at {url}" in ran.stderr
    assert cli(*command).exit_code == 0


def test_a_url_without_its_path_is_refused(cli, endpoint, tmp_path):
    ran = cli(
        "run", SMALL_SEARCH, *arguments(endpoint.spec()), f"model.base_url={endpoint.url[:-3]}", "--out", tmp_path
    )
    assert ran.exit_code == 2 and "ends in /v1" in ran.stderr


def test_a_run_logs_a_line_a_generation_and_prints_the_front_beside_the_start(cli, endpoint, tmp_path):
    ran, result = cli("run", SMALL_SEARCH, *arguments(endpoint.spec()), "--out", tmp_path), evoray.load(tmp_path)
    lines = [line for line in ran.stderr.splitlines() if line.startswith("generation")]
    assert [line.split(" | ")[0] for line in lines] == ["generation 0/2", "generation 1/2", "generation 2/2"]
    assert all(part in lines[1] for part in ("candidates", "best accuracy", "length", "left"))
    assert "\x1b" not in ran.output and "\r" not in ran.output
    assert all(part in ran.stdout for part in ("start", f"* {result.recommended}", "Status: finished"))
    assert ran.stdout.startswith(cli("show", tmp_path).stdout)


def test_a_text_cannot_style_or_control_the_terminal(cli, endpoint, tmp_path):
    endpoint.answer = lambda body: steady(body) if is_operator(body) else completion("billing")
    instructions = json.dumps(["[/b] :smile: \x1b[2J"])
    cli("run", SMALL_SEARCH, *arguments(endpoint.spec()), f"instructions={instructions}", "--out", tmp_path)
    assert "[/b] :smile: \\x1b[2J" in cli("show", tmp_path).stdout


def test_a_dry_run_refuses_the_folder_that_the_run_would(cli, tmp_path):
    (tmp_path / "result.json").write_text("mine")
    assert "Choose another --out" in cli("run", SMALL_SEARCH, "--dry-run", "--out", tmp_path).stderr


def test_a_dry_run_says_what_was_understood_and_does_nothing(cli, endpoint, tmp_path):
    ran = cli(
        "run",
        SMALL_SEARCH,
        *arguments(endpoint.spec()),
        "instructions=Sort {tiket}.",
        "--dry-run",
        "--out",
        tmp_path / "run",
    )
    assert all(part in ran.stderr for part in ("ticket -> team", "{tiket} in the instructions names no", "\nTeam:"))
    assert (ran.exit_code, endpoint.calls, list(tmp_path.iterdir())) == (0, [], [])


def test_recipes_are_listed_and_printed(cli):
    names = [line.split()[0] for line in cli("recipes").stdout.splitlines()]
    assert names == ["auto", "demo", "ega", "instoptima", "mopo", "prompt", "text", "weights"]
    assert cli("recipes", "demo").stdout == evoray.recipes.text("demo")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("show", "holds no result.json"),
        ("resume", "holds no run"),
        ("run", "neither a spec file"),
        ("recipes", "no recipe"),
    ],
)
def test_a_wrong_name_is_explained(cli, tmp_path, command, message):
    ran = cli(command, tmp_path / "nothing")
    assert ran.exit_code == 2 and message in ran.stderr
    assert not (tmp_path / "nothing").exists()
