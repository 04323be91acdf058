"""The rules of the source's shape that the import linter cannot see, and the proof that a method is one package."""

import ast
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import evoray
from evoray.engine.specs import definition_of
from evoray.methods import METHODS
from tests.support import EVORAY, outcome

ROOT = Path(__file__).parents[1]
SOURCES = {path.relative_to(ROOT / "evoray").as_posix(): path.read_text() for path in ROOT.glob("evoray/**/*.py")}
SPECS = {kind.__name__ for name in METHODS for kind in definition_of(name).spec.__mro__ if "Spec" in kind.__name__}
GUIDE = (ROOT / "docs/adding-a-method.md").read_text()
ALSO_VALUES = {"prompt", "adapter", "auto", "text", "weights"}
"""These names of methods are also keys in an export's files or tensors, or values of settings."""


def questions(source):
    """The lines that compare or look up a method's name, or that test the class of a spec."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.Subscript | ast.Match):
            parts = [getattr(node, name, None) for name in ("left", "slice", "subject")]
            for part in parts + getattr(node, "comparators", []):
                names = [each.value for each in getattr(part, "elts", [part]) if isinstance(each, ast.Constant)]
                if getattr(part, "attr", None) == "method" or set(names) & {*METHODS} - ALSO_VALUES:
                    yield node.lineno
        is_probe = isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass", "hasattr")
        if is_probe and (
            SPECS & set(re.findall(r"\w+", ast.unparse(node))) or ast.unparse(node.args[0])[-4:] == "spec"
        ):
            yield node.lineno


@pytest.mark.parametrize(
    "line",
    [
        'spec.method == "ega"',
        'name in ("mopo", "x")',
        "VIEWS[result.method]",
        "isinstance(s, TaskSpec)",
        "hasattr(spec, 'x')",
    ],
)
def test_the_check_sees_each_way_of_asking_for_the_method(line):
    assert list(questions(line))


def test_outside_the_methods_nothing_asks_which_method_it_serves():
    outside = {name: source for name, source in SOURCES.items() if not name.startswith("methods/")}
    assert [f"{name}:{line}" for name, source in outside.items() for line in questions(source)] == []


def test_the_engine_and_the_search_know_no_calibration_and_no_part_of_a_genome():
    core = {name: source for name, source in SOURCES.items() if name.startswith(("engine/", "search/"))}
    assert [name for name, source in core.items() if re.search(r"calibrat|genome(\[|\.get\()", source)] == []


@pytest.mark.parametrize(
    ("rule", "homes"),
    [
        (r"\bscore_key\(", ["search/trials.py", "storage/migration.py"]),
        (r"(journal|record)\.(add_)?score\(", ["search/trials.py"]),
        (r"\breply_key\(", ["backends/cache.py", "backends/gateway.py"]),
        (r"def question\(self", ["data/dataset.py"]),
        (r"slice\(.*// 2", ["data/roles.py"]),
    ],
)
def test_cache_keys_row_identity_and_the_halves_of_validation_each_have_one_home(rule, homes):
    assert sorted(name for name, source in SOURCES.items() if re.search(rule, source)) == homes


def test_rays_private_names_stand_in_one_file_and_nothing_is_mocked():
    private = r"\bray[\w.]*\._\w|from ray[\w.]* import .*\b_\w|__internal_"
    assert [name for name, source in SOURCES.items() if re.search(private, source)] == ["runtime/internals.py"]
    assert [name for name, source in SOURCES.items() if "unittest" in source] == []


@pytest.fixture
def command(tmp_path):
    """Runs a command in a copy of evoray that has the example methods."""
    shutil.copytree(ROOT / "evoray", tmp_path / "evoray")
    for name in ("strategy", "keywords"):
        shutil.copytree(ROOT / "examples/new-method" / name, tmp_path / "evoray/methods" / name)
    registry = tmp_path / "evoray/methods/__init__.py"
    registry.write_text(registry.read_text().replace("METHODS = (", 'METHODS = ("strategy", "keywords", '))

    def run(line):
        place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
        done = subprocess.run([*EVORAY, *shlex.split(line)], capture_output=True, text=True, **place)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.long
def test_a_new_method_is_one_package_and_one_name_in_the_registry(command, tmp_path):
    said = list(map(command, re.findall(r"(?m)^evoray (.*)", GUIDE)))
    command("run strategy step=0.1 generations=10 --out runs/straight")
    resumed, straight, capped = (evoray.load(tmp_path / "runs" / name) for name in ("strategy", "straight", "capped"))
    assert "No actors" in said[0] and "Mean ± standard deviation" in said[-1] and "step=0.5" in said[-1]
    assert outcome(resumed) == outcome(straight) and resumed.generations == 10
    assert resumed.best.objectives["to_zeros"] < resumed.baseline.objectives["to_zeros"]
    assert (capped.status, capped.cap) == ("stopped", "minutes") and capped.usage.seconds <= 6
    assert len(capped.front) > 20
    assert resumed.best.id in (tmp_path / "runs/strategy/report.html").read_text()
    assert (tmp_path / "best-point/genome.json").exists()


@pytest.mark.long
def test_the_guides_operator_and_evaluator_work_as_printed(command, tmp_path):
    path = tmp_path / "evoray/methods/strategy/definition.py"
    source = path.read_text().replace("Distances())", "Coordinates())")
    source = source.replace("operators = [", 'operators = [Operator("shrink", shrink), ')
    path.write_text("\n".join([source, *re.findall(r"(?ms)^```python\n(.*?)^```", GUIDE)]))
    command("run strategy generations=3 --out run")
    command("report run")
    result = evoray.load(tmp_path / "run")
    for member in result.front:
        first, second, third = map(abs, member.genome["point"])
        assert member.objectives["to_zeros"] == pytest.approx((first + second + third) / 3)
        assert member.test["to_zeros"] == pytest.approx((first + third) / 2)
    assert "shrink" in (tmp_path / "run/report.html").read_text()


@pytest.mark.long
def test_a_method_on_a_table_says_why_it_recommends_a_member_without_a_view_of_its_own(command):
    said = command("run keywords data.path=recipe:tickets generations=1 --out run")
    assert "Recommended (*): g0-0, the start." in said and "That is no proof" in said
    assert "That confirms it" in command("resume run generations=200")
