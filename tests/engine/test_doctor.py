"""`evoray doctor`, and GPUs that torch cannot use."""

import pytest
import torch

from evoray.commands.self_check import wrong_fast_paths
from evoray.models import hub
from evoray.runtime.gpu import usable_gpus
from tests.backends.support import fake_vllm
from tests.methods.prompt.support import spec_of
from tests.support import arguments


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_fast_paths_pass_their_check_and_a_slightly_wrong_one_does_not(monkeypatch, dtype):
    monkeypatch.setattr(hub, "dtype", lambda _: dtype)
    assert wrong_fast_paths() == []
    monkeypatch.setattr("evoray.models.fast.llama._feed_forward", lambda mlp, hidden: 1.02 * mlp(hidden))
    assert {"Llama in float32", "Qwen2 in float32"} <= set(wrong_fast_paths())


def test_a_driver_that_is_too_old_is_named_with_its_cure(monkeypatch):
    def fail():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040).\nMore words.")

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "init", fail)
    assert not (gpus := usable_gpus()).free and "found version 12040" in gpus.fault and "driver 580" in gpus.fault


def test_an_endpoint_that_answers_passes_and_no_row_is_sent(cli, endpoint):
    ran = cli("doctor", "prompt", *arguments(spec_of(endpoint)))
    assert ran.exit_code == 0 and "serves mock" in ran.stdout and "FAULT" not in ran.stdout and not endpoint.calls


def test_all_faults_are_named_at_once_each_with_its_cure(cli, endpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("evoray.commands.doctor._ray", lambda spec: "Left out.")
    monkeypatch.setenv("PATH", str(tmp_path))
    operator = {"name": "large", "serve": "vllm", "base_url": None, "server": {"executable": fake_vllm(tmp_path)}}
    spec = spec_of(endpoint, operator=operator, **{"model.base_url": "http://127.0.0.1:1/v1"})
    ran = cli("doctor", "prompt", *arguments(spec))
    assert ran.exit_code == 1 and ran.stdout.count("FAULT") == 2
    assert "Start the server, or correct the URL" in ran.stdout and "install gcc and python3-dev" in ran.stdout


@pytest.mark.long
def test_the_embedded_default_passes_on_this_machine(cli):
    ran = cli("doctor")
    assert ran.exit_code == 0 and "A private Ray has" in ran.stdout and "agree with the plain" in ran.stdout
