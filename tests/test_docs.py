import re
from pathlib import Path

import evoray
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import SUMMARIES
from evoray.spec.weights import PretrainSpec
from evoray.specfile import METHODS, keys, read_spec

DOCS = Path(__file__).parents[1] / "docs"


def first_cells(text):
    return set(re.findall(r"`(.*?)`", "".join(re.findall(r"(?m)^\| (`.*?) \|", text))))


def listed(*pages):
    return first_cells("".join((DOCS / f"{page}.md").read_text() for page in pages))


def test_the_pages_list_exactly_the_specs_keys():
    assert listed("spec") == set(keys(InstOptimaSpec))
    every = {key for kind in (*METHODS.values(), PretrainSpec) for key in keys(kind)}
    own = (DOCS / "prompt.md").read_text().split("\n## ")[1]
    assert (listed("spec", "mopo", "weights", "ega", "python") | first_cells(own)) - set(SUMMARIES) == every


def test_the_ega_levels_have_the_papers_settings_and_numbers_of_founders():
    levels = [
        read_spec(path, {"data.path": "x"}) for path in sorted(DOCS.parent.glob("benchmarks/papers/ega/level*.yaml"))
    ]
    assert [sum(group.count for group in level.founders) for level in levels] == [10, 10, 5, 10, 15, 20]
    paper = read_spec("ega", {"data.path": "x"}).model_dump(exclude={"founders", "model"})
    assert all(level.model_dump(exclude={"founders", "model"}) == paper for level in levels)


def test_the_runs_page_explains_every_field_of_the_result():
    page = (DOCS / "runs.md").read_text()
    assert [name for name in evoray.Result.model_fields | evoray.Member.model_fields if f"`{name}`" not in page] == []


def test_the_python_example_runs(endpoint, tmp_path, monkeypatch, capsys):
    """With an endpoint in place of the demo's models, which other tests run."""
    [example] = re.findall(r"(?s)```python\n(.*?)```", (DOCS / "runs.md").read_text())
    monkeypatch.chdir(tmp_path)
    exec(example.replace('"demo"', repr(endpoint.spec())), {})
    assert "Status: finished after 2 generations" in capsys.readouterr().out
