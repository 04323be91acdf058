import os
import subprocess
import sys
from pathlib import Path

import pytest

import evoray
from tests.support import arguments


@pytest.mark.long
def test_the_wheel_runs_the_demo_data_outside_the_checkout(endpoint, tmp_path):
    checkout, site = Path(__file__).parents[1], tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, checkout], check=True
    )
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True, "text": True}
    where = subprocess.run(
        [sys.executable, "-c", "import evoray; print(evoray.__file__)"], capture_output=True, **outside
    )
    assert where.stdout.startswith(str(site))
    subprocess.run(
        [
            site / "bin" / "evoray",
            "run",
            "demo",
            *arguments(endpoint.spec(objectives=None, student="none")),
            "--out",
            "run",
        ],
        **outside,
    )
    assert evoray.load(tmp_path / "run").status == "finished"
