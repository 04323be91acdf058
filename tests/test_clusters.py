"""The files of clusters/, as far as they can be checked with no cloud and no GPU."""

import re
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from evoray.engine.memory_estimate import operator_memory
from evoray.engine.specs import read_spec

CLUSTERS = Path(__file__).parents[1] / "clusters"
SUBMIT = SimpleNamespace(**runpy.run_path(CLUSTERS / "submit.py"))


def launcher(name):
    return prepare_config(yaml.safe_load((CLUSTERS / f"{name}.yaml").read_text()))


@pytest.mark.parametrize("name", ["onprem", "aws", "gcp"])
def test_a_launcher_file_is_valid_installs_this_checkout_and_stops_no_ray(name):
    validate_config(config := launcher(name))
    commands = [line for key, lines in config.items() if key.endswith("_commands") for line in lines]
    assert all(subprocess.run(["bash", "-n", "-c", line]).returncode == 0 for line in commands)
    assert not re.search(r"ray stop|0\.0\.0\.0|pip install|https?:", " ".join(commands))
    # rsync matches any other pattern at every depth, and the package has a folder named runs.
    assert all(pattern.startswith("/") for pattern in config["rsync_exclude"])
    assert config["file_mounts"] == {"~/evoray-checkout": "."}
    assert all(
        "evoray-checkout/clusters/install.sh" in config[f"{kind}_setup_commands"][-1] for kind in ("head", "worker")
    )


def test_no_cloud_node_gets_a_public_address_or_rays_open_security_group():
    aws, gcp = launcher("aws"), launcher("gcp")
    assert aws["provider"]["use_internal_ips"] and gcp["provider"]["use_internal_ips"]
    for kind in ("head", "worker"):
        [interface] = aws["available_node_types"][kind]["node_config"]["NetworkInterfaces"]
        assert interface["Groups"] and interface["AssociatePublicIpAddress"] is False
        [interface] = gcp["available_node_types"][kind]["node_config"]["networkInterfaces"]
        assert "accessConfigs" not in interface


def test_the_ray_job_runs_a_valid_spec_onto_its_volume_and_ends_its_cluster():
    claim, job = yaml.safe_load_all((CLUSTERS / "rayjob.yaml").read_text())
    cluster, (_, script, recipe, setting, _, out) = job["spec"]["rayClusterSpec"], job["spec"]["entrypoint"].split()
    head = cluster["headGroupSpec"]["template"]["spec"]
    assert read_spec(recipe, dict([setting.split("=")])).ray.gpus <= 1 + cluster["workerGroupSpecs"][0]["maxReplicas"]
    assert script == "/checkout/clusters/submit.py" and "/checkout/clusters" in (CLUSTERS / "Dockerfile").read_text()
    assert out.startswith(head["containers"][0]["volumeMounts"][0]["mountPath"])
    assert head["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP" and job["spec"]["shutdownAfterJobFinishes"]
    assert cluster["rayVersion"] == ray.__version__


def test_the_submitted_script_keeps_runs_in_the_home_folder_and_unwraps_keys():
    home = Path.home()
    assert SUBMIT.words_for(["mopo", "seed=1", "--out=runs/a"]) == ["run", "mopo", "seed=1", "--out", f"{home}/runs/a"]
    assert SUBMIT.words_for(["resume", "~/a", "seed=1"]) == ["resume", f"{home}/a", "seed=1"]
    with pytest.raises(SystemExit, match="give --out"):
        SUBMIT.words_for(["mopo"])
    passed = SUBMIT.environment_for({"LC_MY_KEY": "k", "LC_ALL": "C", "OMP_NUM_THREADS": "1"})
    assert passed == {"RAY_ADDRESS": "auto", "MY_KEY": "k", "LC_MY_KEY": "k", "LC_ALL": "C"}


@pytest.mark.parametrize(("name", "actors", "served"), [("ega", 4, 0), ("instoptima", 3, 8.5), ("mopo", 4, 12)])
def test_a_3090_spec_has_a_memory_plan_that_fits(cli, monkeypatch, name, actors, served):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=60 * 2**30))
    monkeypatch.setattr("torch.version.cuda", None)
    ran = cli("run", CLUSTERS / f"rtx3090/{name}.yaml", *["data.path=recipe:tickets"] * (name != "mopo"), "--dry-run")
    plan = ran.stderr.partition("Memory plan for 1 GPU of 23.0 GiB")[2]
    context, models, activations, cap = map(float, re.findall(r"([\d.]+) GiB", plan.splitlines()[-1]))
    assert f"  {actors} actor" in plan and (f": {served:.1f} GiB, and" in plan) == bool(served)
    assert models + activations <= cap and actors * (cap + context) + served + context * bool(served) <= 23.1


def test_the_default_operators_share_holds_its_weights_and_a_full_cache():
    """SmolLM2-360M has 40 KiB of keys and values for each token in bf16, and a batch that writes has 16,384 tokens."""
    need = operator_memory(read_spec("demo", {"precision": "bf16", "generations": 2}))
    assert need.activations == pytest.approx((0.3 + 0.625) * 2**30) and need.models > 2 * 360e6
