"""Runs, a served model and a sweep on one logical GPU."""

import json
import os
from collections import Counter

import psutil
import pytest
import ray
import torch

import evoray
from evoray.engine.lifecycle import resolve
from evoray.engine.run import Run
from evoray.engine.specs import read_spec
from evoray.report.progress import Progress
from evoray.runtime.cluster import free_nodes, private_settings
from evoray.runtime.placement import Placement, Share
from evoray.runtime.tune import Trial, run_trials
from evoray.spec.common import Ray
from evoray.storage.export import files_of
from tests.backends.support import fake_vllm
from tests.support import SMALL_SEARCH
from tests.toys import spec_of

pytestmark = pytest.mark.long


@pytest.fixture(scope="module", autouse=True)
def one_gpu():
    with private_settings():
        ray.init("local", num_cpus=2, num_gpus=1, include_dashboard=False, log_to_driver=False)
        yield
        ray.shutdown()


@pytest.fixture
def marks(tmp_path, monkeypatch):
    (tmp_path / "marks").mkdir()
    monkeypatch.setenv("MARKS", str(tmp_path / "marks"))
    return lambda: Counter(path.read_text() for path in (tmp_path / "marks").iterdir())


def test_eight_individuals_get_an_eighth_each(tmp_path, marks, capsys):
    evoray.run(spec_of("Located", population=8, actors=8, ray={"env": "MARKS"}), out=tmp_path / "run")
    assert marks() == {"0": 8} and "8 actors with 1/8 of a logical GPU each" in capsys.readouterr().err
    assert free_nodes(Ray())[0].gpus == 1


def test_two_trials_at_once_divide_the_gpu(cli, tmp_path, marks):
    (tmp_path / "spec.yaml").write_text(json.dumps(spec_of("Located", population=2, ray={"env": "MARKS"})))
    ran = cli("sweep", tmp_path / "spec.yaml", "--seeds", 2, "--parallel", 2, "--out", tmp_path / "out")
    assert ran.exit_code == 0 and marks() == {"0": 4} and "1/4 of a logical GPU" in ran.output, ran.output


def test_a_trial_that_finds_no_room_ends_the_sweep(tmp_path):
    trial = Trial("big", {}, Placement(3, Share(1, gpus=0.5), Share(1), "", True), print)
    with pytest.raises(evoray.RunError, match=r"No trial could start within ray\.patience, 1 s"):
        run_trials([trial], 1, tmp_path, 1, print)


def test_one_server_takes_both_roles_on_its_share_with_a_key_of_its_own(endpoint, tmp_path, monkeypatch):
    model = {"name": "mock", "serve": "vllm", "server": {"executable": fake_vllm(tmp_path), "memory": 11.5}}
    monkeypatch.setattr(Run, "commit", free_then(Run.commit, free := []))
    result = evoray.run(SMALL_SEARCH, endpoint.spec(model=model, ray={"gpu_memory": 24}), out=tmp_path / "run")
    [start] = map(json.loads, (tmp_path / "starts").read_text().splitlines())
    assert result.status == "finished" and set(free) == {0.5} and start["gpus"] == "0"
    assert start["key"] != os.environ["OPENAI_API_KEY"] and not psutil.pid_exists(start["pid"])
    assert not any(start["key"].encode() in path.read_bytes() for path in (tmp_path / "run").iterdir())


def test_vllm_is_held_to_the_labels_in_the_search_and_to_a_members_words_in_its_export(tmp_path):
    model = {"name": "mock", "serve": "vllm", "server": {"executable": fake_vllm(tmp_path)}}
    settings = {"model": model, "generations": 0, "ray.gpu_memory": 24, "data.limit": {"validation": 8, "test": 8}}
    result = evoray.run("demo", settings | {"method": "prompt"}, out=tmp_path / "run")
    assert result.decoding["request"]["structured_outputs"] == {"choice": result.decoding["likeliest_of"]}
    worded = result.best.model_copy(update={"label_words": {"shipping": "delivery"}})
    exported = json.loads(files_of(worded, result)["prompt.json"])["request"]
    assert sorted(exported["structured_outputs"]["choice"]) == [
        "account",
        "billing",
        "delivery",
        "technical",
    ]


@pytest.mark.parametrize(
    "given",
    [{"scoring": "generate"}, {"model.extra_body": {"stop": "."}}, {"data.labels": {"shipping": "billed"}}],
)
def test_vllm_writes_freely_where_label_scoring_is_not_wanted_or_cannot_work(given):
    spec = read_spec("demo", {"method": "prompt", "model": {"name": "mock", "serve": "vllm"}} | given)
    assert resolve(spec, Progress(quiet=True))[0].scoring == "generate"


def test_only_another_vllm_is_held_to_the_labels_of_a_served_run():
    spec, _ = resolve(
        read_spec("demo", {"method": "prompt", "model": {"name": "mock", "serve": "vllm"}}), Progress(quiet=True)
    )
    served = spec.on_another_model({"model.name": "other"})
    elsewhere = spec.on_another_model({"model.name": "other", "model.base_url": "http://127.0.0.1:1/v1"})
    assert [(each["scoring"], each["constrain"]) for each in (served, elsewhere)] == [
        ("labels", True),
        ("generate", False),
    ]


def free_then(commit, free):
    return lambda *arguments: (free.append(ray.available_resources()["GPU"]), commit(*arguments))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_run_that_asks_for_a_gpu_does_not_fall_back_to_the_cpu(tmp_path):
    with pytest.raises(evoray.InputError, match="where torch cannot use them"):
        evoray.run("demo", {"ray.gpus": 1}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
