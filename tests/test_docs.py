"""The manual's links, commands and code. tests/test_examples.py runs the programs that start Ray."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import evoray
from evoray.engine.specs import read_spec
from tools import reference

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("examples/**/README.md")])
COMMANDS = ["run", "sweep", "resume", "show", "report", "evaluate", "export", "train", "pretrain", "recipes"]
COMMANDS += ["doctor"]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    """The arguments of each `evoray` command on a page."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("evoray ")]


def anchors(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", text)]


def links(page):
    """Each link's file and anchor."""
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / name).resolve() if name else page, anchor


@pytest.fixture
def tickets(tmp_path, monkeypatch):
    """An empty working directory but for the tables that the pages name."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(evoray.recipes.FOLDER / "tickets/validation.csv", "tickets.csv")
    shutil.copy(evoray.recipes.FOLDER / "tickets/test.csv", "june.csv")


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_linked_from_a_readme():
    linked = {target for page in PAGES if page.name == "README.md" for target, _ in links(page)}
    assert [page for page in DOCS.rglob("*.md") if page.resolve() not in linked] == []


def test_the_reference_is_what_the_spec_gives():
    assert (DOCS / "reference.md").read_text() == reference.page(), "Run `make reference`."


def test_the_paths_and_names_in_the_contributors_pages_exist():
    text = "".join(page.read_text() for page in (ROOT / "CONTRIBUTING.md", DOCS / "adding-a-method.md"))
    paths = set(re.findall(r"`((?:evoray|tests|docs)/[\w./]*)`", text)) - {"evoray/methods/strategy"}
    assert len(paths) > 15 and [path for path in paths if not (ROOT / path).exists()] == []


def test_the_folder_page_explains_every_field_of_the_result():
    page = (DOCS / "folder.md").read_text()
    assert [name for name in evoray.Result.model_fields | evoray.Member.model_fields if f"`{name}`" not in page] == []


def test_the_commands_page_has_every_command(cli):
    offered = re.findall(r"(?m)^  (\w+)  ", cli("--help").stdout.partition("Commands:")[2])
    documented = re.findall(r"(?m)^\| `evoray (\w+)", (DOCS / "commands.md").read_text())
    assert set(offered) == set(documented) == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_and_every_option_that_the_manual_uses(cli, name):
    text = cli(name, "--help").stdout
    used = {word for page in PAGES for words in commands(page) if words[0] == name for word in words}
    assert f"Example: evoray {name} " in text
    assert [word for word in used if word.startswith("--") and word not in text] == []


def test_the_commands_for_an_endpoint_are_accepted(endpoint, cli, tickets, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    pages = (DOCS / "how-to" / name for name in ("use-an-endpoint.md", "cap-the-cost.md"))
    runs = [shlex.join(words) for page in pages for words in commands(page) if "model.base_url" in str(words)]
    assert len(runs) == 3
    for run in runs:
        words = shlex.split(re.sub(r"base_url=\S+", f"base_url={endpoint.url}", run))
        assert cli(*words, "--dry-run").exit_code == 0, run


def test_the_commands_for_a_finished_run_work(endpoint, cli, tickets):
    settings = {"method": "prompt", "objectives": None, "data.limit": {"validation": 40, "test": 8}}
    evoray.run(endpoint.spec(**settings), out="runs/tickets")
    pages = ("resume-a-run.md", "pick-a-member.md", "export-a-member.md", "evaluate-on-new-data.md")
    for words in (words for name in pages for words in commands(DOCS / "how-to" / name)):
        outcome = cli(*words)
        assert outcome.exit_code == 0, (words, outcome.output)
    assert Path("prompts/tickets/prompt.txt").exists() and Path("runs/tickets/evaluations").exists()


def test_the_python_example_runs(endpoint, tickets, capsys):
    """With an endpoint in place of the demo's models, which other tests run."""
    [example] = blocks(DOCS / "python.md", "python")
    exec(example.replace('"demo"', repr(endpoint.spec())), {})
    assert "Status: finished after 2 generations" in capsys.readouterr().out


def test_the_metrics_of_the_how_to_work(endpoint, tickets):
    names = {}
    exec("\n".join(blocks(DOCS / "how-to/use-your-own-metric.md", "python")), names)
    spec = endpoint.spec(method="prompt", objectives=[names["brief_and_right"], "cost"])
    assert evoray.run(spec, out="run").status == "finished"
    assert names["saving"](np.array(["billing", "account"]), np.array(["account", "account"])) == -1.5


def test_the_tutorial_shows_its_projects_spec_and_data():
    [spec], [rows] = (blocks(DOCS / "tutorial.md", language) for language in ("yaml", "csv"))
    assert spec == (ROOT / "examples/first-prompt/spec.yaml").read_text()
    assert (ROOT / "examples/data/comments.csv").read_text().startswith(rows)


def test_the_ega_levels_have_the_papers_settings_and_numbers_of_founders():
    levels = [read_spec(path, {"data.path": "x"}) for path in sorted(ROOT.glob("benchmarks/papers/ega/level*.yaml"))]
    assert [sum(group.count for group in level.founders) for level in levels] == [10, 10, 5, 10, 15, 20]
    paper = read_spec("ega", {"data.path": "x"}).model_dump(exclude={"founders", "model"})
    assert all(level.model_dump(exclude={"founders", "model"}) == paper for level in levels)
