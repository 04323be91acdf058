"""A server that evoray starts: its command, and each way in which it ends."""

import json
import signal
import time

import psutil
import pytest

import evoray
from evoray.backends.server import Served, command
from evoray.engine.fingerprint import model_folders
from evoray.engine.specs import read_spec
from evoray.spec.language_model import Model
from tests.backends.support import fake_vllm
from tests.processes import alive, recorded, start
from tests.support import CHAT, SMALL_SEARCH, outcome


def served(endpoint, folder, **faults):
    return endpoint.spec(model={"name": "mock", "serve": "vllm", "server": {"executable": fake_vllm(folder, **faults)}})


def assert_all_gone(folder):
    starts = map(json.loads, (folder / "starts").read_text().splitlines())
    pids, deadline = {each[key] for each in starts for key in ("pid", "engine")}, time.monotonic() + 30
    while any(alive(each) for each in psutil.process_iter() if each.pid in pids):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_vllm_gets_its_share_of_the_whole_gpu_and_listens_on_loopback_whatever_else_is_given():
    model = Model(name="llama", serve="vllm", server={"memory": 12, "arguments": ["--enforce-eager"]})
    assert " ".join(command(model, "vllm", 8123, 24 * 2**30)) == (
        "vllm serve llama --max-model-len 4096 --max-num-seqs 16 --generation-config vllm "
        '--default-chat-template-kwargs {"enable_thinking": false} '
        "--gpu-memory-utilization 0.500 --enforce-eager --host 127.0.0.1 --port 8123"
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"server.executable": "/nowhere/vllm"}, "give its path as model.server.executable"),
        ({"server.arguments": ["--host=0.0.0.0"]}, "evoray sets --host itself"),
        ({"serve": "llama.cpp", "name": "gone.gguf", "server.executable": "true"}, "there is no file gone.gguf"),
        ({"serve": "llama.cpp", "name": "/"}, "reads a GGUF file, and not a folder"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "Set one of them to null"),
    ],
)
def test_a_server_that_cannot_be_started_as_given_is_refused(endpoint, tmp_path, settings, cause):
    with pytest.raises(evoray.InputError, match=cause):
        evoray.run(
            SMALL_SEARCH, endpoint.spec(model={"name": "mock", "serve": "vllm"} | settings), out=tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.long
def test_a_server_that_dies_is_reported_with_its_log_and_resume_starts_another(endpoint, tmp_path):
    with pytest.raises(evoray.RunError, match=r"(?s)server of mock has ended.*out of luck"):
        evoray.run(SMALL_SEARCH, served(endpoint, tmp_path, lives=0), out=tmp_path / "run")
    fake_vllm(tmp_path, lives=40)
    with pytest.raises(evoray.RunError, match=r"(?s)server of mock has ended.*out of luck"):
        evoray.resume(tmp_path / "run")
    unbroken = evoray.run(SMALL_SEARCH, served(endpoint, tmp_path), out=tmp_path / "unbroken")
    assert outcome(evoray.resume(tmp_path / "run")) == outcome(unbroken)
    assert_all_gone(tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_way_out_leaves_the_server_or_its_children(endpoint, tmp_path, how):
    process = start(tmp_path / "run", served(endpoint, tmp_path, delay=1))
    while not recorded(tmp_path / "run", "calls"):
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(how)
    process.wait()
    assert_all_gone(tmp_path)


@pytest.mark.long
def test_a_real_server_is_started_samples_for_the_operator_and_is_stopped(tmp_path):
    spec = {"data.path": "recipe:tickets", "data.limit": {"validation": 4, "test": 4}, "population": 3, "examples": 0}
    model = {"name": CHAT, "serve": "transformers", "max_tokens": 24, "concurrency": 2}
    before = set(psutil.pids())
    spec |= {"generations": 1, "model": model, "operator.max_tokens": 24, "brief": "short"}
    result = evoray.run("prompt", spec, out=tmp_path)
    [log] = tmp_path.glob("server-*.log")
    assert result.status == "finished" and result.usage.candidates > 1 and result.best.test["tokens"] > 30
    assert log.read_text().count("POST /v1/chat/completions") == result.usage.calls
    new = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]) if each.pid not in before)
    assert not [words for words in new if CHAT in words]


def test_a_crash_is_reported_with_its_cause_far_up_in_the_log_and_without_an_earlier_starts(tmp_path):
    earlier = "ValueError: mended long ago\n"
    lines = ["(EngineCore pid=7) ERROR torch.OutOfMemoryError: CUDA out of memory with secret", *["  File x"] * 200]
    (tmp_path / "log").write_text(earlier + "\n".join([*lines, "RuntimeError: Engine core initialization failed."]))
    message = str(Served("llama", 1, "secret", 1, tmp_path / "log", len(earlier)).failure("has ended"))
    assert message.splitlines()[1] == "OutOfMemoryError: CUDA out of memory with ***" and "long ago" not in message


@pytest.mark.parametrize(("name", "source"), [("a.gguf", "--model"), ("maker/model-GGUF:Q4_K_M", "--hf-repo")])
def test_each_slot_of_llama_cpp_gets_the_whole_context(name, source):
    words = " ".join(command(Model(name=name, serve="llama.cpp"), "llama-server", 8123, None))
    assert words.startswith(f"llama-server {source} {name} --alias {name} --parallel 4 --ctx-size 16384 ")
    assert words.endswith("--host 127.0.0.1 --port 8123")


def test_another_gguf_file_under_the_same_name_is_another_model(tmp_path):
    (path := tmp_path / "a.gguf").write_text("one")
    spec = read_spec("prompt", {"data.path": "recipe:tickets", "model": {"name": str(path), "serve": "llama.cpp"}})
    before = model_folders(spec)
    path.write_text("two")
    assert before.keys() == {str(path)} and before != model_folders(spec)
