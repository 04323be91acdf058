"""The benchmarks at their smallest. Nothing here is about time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
pytestmark = pytest.mark.long


def run(script, *words):
    done = subprocess.run([sys.executable, BENCHMARKS / script, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_each_workload_runs_three_ways_offline_and_the_fast_scores_are_the_plain_ones(tmp_path):
    printed = run("throughput/run.py", tmp_path, "--offline", "--tiny", "--repeats=1", "--precisions", "fp32")
    record = json.loads((tmp_path / "throughput.json").read_text())
    assert list(record["workloads"]) == ["ega", "t5", "smol", "mopo"]
    for [ways] in (entry["rounds"] for entry in record["workloads"].values()):
        assert ways["plain fp32"]["candidates"] == ways["tuned fp32"]["candidates"] > 0
        assert max(ways[name]["error"] for name in ("tuned fp32", "ray fp32")) < 1e-4
    assert printed.startswith("Random weights") and record["machine"]["versions"]["torch"]
    assert (tmp_path / "throughput.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_for_a_gpu_needs_no_download_and_goes_on_where_its_time_ran_out(tmp_path):
    (tmp_path / "gpu.json").write_text(json.dumps({"EGA children, actors=2": {"refused": "No room."}}))
    printed = run("throughput/gpu.py", tmp_path, "--tiny", "--workloads", "ega")
    rows = json.loads((tmp_path / "gpu.json").read_text())
    assert rows["The EGA paper's run"]["candidates"] == 4 and "actors=2 No room." in printed
    fast, plain = (rows[f"EGA children, {way}"]["outcome"]["scores"] for way in ("actors=1", "plain"))
    assert [loss for _, loss in fast] == pytest.approx([loss for _, loss in plain], abs=0.02)
