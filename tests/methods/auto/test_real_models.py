"""`auto` with real models on Ray: each kind of system as an export, and a run that is killed."""

import re
import signal

import pytest

import evoray
from evoray.evaluators.system.genome import changed
from evoray.methods.auto.archive import AutoArchive
from evoray.methods.auto.evolution import AutoEvolution
from evoray.search.candidates import GIVEN
from evoray.search.operators import Proposal
from tests.methods.auto.support import exported_accuracy
from tests.processes import recorded, start, stop_when
from tests.support import CHAT, T5
from tests.test_docs import ROOT

pytestmark = pytest.mark.long
COMMENTS = str(ROOT / "examples/data/comments.csv")
SMALL = {"data.path": COMMENTS, "data.limit": {"train": 96, "validation": 24, "test": 32}, "student.epochs": 1}
KINDS = {
    T5: [
        {"student": "frozen", "share": 0},
        {"student": "tuned", "share": 0.5},
        {"student": "frozen", "readout": 8, "share": 0.5},
        {"readout": 8, "definition": ""},
        {"readout": 8, "retrieved": 2},
        {"retrieved": 2, "shortlist": 2},
    ],
    CHAT: [{"readout": 15}],
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_system_gives_its_test_score_as_an_export(tmp_path, monkeypatch, name):
    def founders(evolution):
        [first] = evolution.spec.starts()
        return [Proposal.of(first), *(Proposal.of(changed(first, **each), str(each)) for each in KINDS[name])]

    def report_founders(archive, children, generation):
        admit(archive, children, generation)
        archive.baselines |= {each.id: each for each in children if each.operator == GIVEN or "{" in each.operator}

    admit = AutoArchive.admit
    monkeypatch.setattr(AutoEvolution, "_founders", founders)
    monkeypatch.setattr(AutoArchive, "admit", report_founders)
    own = {"model.name": name, "generations": 0} | (
        {"student": "none", "data.limit": {"train": 32, "validation": 4, "test": 8}} if name == CHAT else {}
    )
    result = evoray.run("auto", SMALL | own, out=tmp_path / "run", quiet=True)
    assert len(result.baselines) == 1 + len(KINDS[name])
    for member in result.baselines.values():
        accuracy = exported_accuracy(tmp_path / "run", member, tmp_path / member.id, result.task["target"])
        assert accuracy == pytest.approx(member.test["accuracy"]), member.genome
        assert all(each.milliseconds > 0 for each in member.stages), member.stages


def test_a_run_that_is_killed_resumes_to_the_same_front(tmp_path):
    def front(result):
        return [(each.id, each.genome, each.train, each.test, each.system) for each in result.front]

    spec, folder = SMALL | {"generations": 1}, tmp_path / "run"
    unbroken = evoray.run("auto", spec | {"model.cache": False}, out=tmp_path / "unbroken", quiet=True)
    moments = [lambda: any(folder.glob("states/*/*.safetensors")), lambda: recorded(folder, "generations") == 1]
    for ready in moments:
        stop_when(start(folder, spec, "auto"), ready, signal.SIGKILL)
    resumed = evoray.resume(folder, quiet=True)
    assert (
        resumed.generations == 1 and front(resumed) == front(unbroken) and resumed.recommended == unbroken.recommended
    )


def test_the_demo_ends_as_the_readme_shows(cli, tmp_path):
    [verdict] = re.findall(r"(?m)^On \d+ test rows.*", (ROOT / "README.md").read_text())
    assert verdict in cli("run", "demo", "--out", tmp_path / "run").stdout
