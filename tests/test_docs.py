import re
import shlex
import shutil
from pathlib import Path

import pytest

import evoray
from evoray.cli import app
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import SUMMARIES
from evoray.spec.weights import PretrainSpec
from evoray.specfile import METHODS, keys, read_spec
from tests.prompts.frugal.support import spec_of

DOCS = Path(__file__).parents[1] / "docs"


def first_cells(text):
    return set(re.findall(r"`(.*?)`", "".join(re.findall(r"(?m)^\| (`.*?) \|", text))))


def listed(*pages):
    return first_cells("".join((DOCS / f"{page}.md").read_text() for page in pages))


def test_the_pages_list_exactly_the_specs_keys():
    assert listed("spec") == set(keys(InstOptimaSpec))
    every = {key for kind in (*METHODS.values(), PretrainSpec) for key in keys(kind)}
    own = (DOCS / "prompt.md").read_text().split("\n## ")[1]
    open_keys = (DOCS / "departures.md").read_text().split("\n## ")[-1]
    assert (listed("spec", "mopo", "weights", "ega", "python") | first_cells(own + open_keys)) - set(SUMMARIES) == every


def test_the_ega_levels_have_the_papers_settings_and_numbers_of_founders():
    levels = [
        read_spec(path, {"data.path": "x"}) for path in sorted(DOCS.parent.glob("benchmarks/papers/ega/level*.yaml"))
    ]
    assert [sum(group.count for group in level.founders) for level in levels] == [10, 10, 5, 10, 15, 20]
    paper = read_spec("ega", {"data.path": "x"}).model_dump(exclude={"founders", "model"})
    assert all(level.model_dump(exclude={"founders", "model"}) == paper for level in levels)


def test_the_folder_page_explains_every_field_of_the_result():
    page = (DOCS / "folder.md").read_text()
    assert [name for name in evoray.Result.model_fields | evoray.Member.model_fields if f"`{name}`" not in page] == []


def test_the_python_example_runs(endpoint, tmp_path, monkeypatch, capsys):
    """With an endpoint in place of the demo's models, which other tests run."""
    example = re.findall(r"(?s)```python\n(.*?)```", (DOCS / "python.md").read_text())[0]
    monkeypatch.chdir(tmp_path)
    exec(example.replace('"demo"', repr(endpoint.spec())), {})
    assert "Status: finished after 2 generations" in capsys.readouterr().out


def test_the_commands_for_a_result_run(endpoint, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evoray.run(spec_of(endpoint), out="runs/tickets")
    shutil.copy(evoray.recipes.FOLDER / "tickets/test.csv", "june.csv")
    commands = re.findall(r"(?m)^evoray (.*)", (DOCS / "results.md").read_text())
    assert [cli(*shlex.split(each)).exit_code for each in commands] == [0] * 4


@pytest.mark.parametrize("name", [each.name or each.callback.__name__ for each in app.registered_commands])
def test_each_commands_help_has_an_example(cli, name):
    assert f"Example: evoray {name} " in cli(name, "--help").stdout


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert target.exists() and anchor in ("", *anchors), (page.name, name, anchor)
