"""A model server that evoray starts on loopback, and that exits with the process that started it."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from evoray.errors import InputError, RunError
from evoray.spec.language_model import NO_THINKING, Model

HOST = "127.0.0.1"
KEY = "EVORAY_SERVER_KEY"
NO_TELEMETRY = {"VLLM_NO_USAGE_STATS": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
ENVIRONMENT = NO_TELEMETRY | {"VLLM_HOST_IP": HOST}
TETHER = """exec 3<&0
(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 5; kill -KILL 0) &
exec "$@" </dev/null 3<&-"""
"""Execs the server, with a watcher that kills their process group when stdin closes, even after a kill -9."""
SAMPLING = {"generation_config": '{"do_sample": true}'}
"""`transformers serve` ignores the temperature unless a request has this."""
LOG_LINES, CAUSES = 25, 5
ERROR = re.compile(r"\b[A-Z]\w*(?:Error|Exception): .*")
"""An exception's last line. When vLLM crashes, the important one is a hundred lines before the end of the log."""


@dataclass(frozen=True)
class Served:
    """A running server, as any process on its machine can use it."""

    name: str
    port: int
    key: str
    pid: int
    log: Path
    offset: int = 0
    """Where this start's part of the log begins."""

    def endpoint(self, model: Model) -> Model:
        os.environ[variable := f"{KEY}_{self.port}"] = self.key
        body = (SAMPLING if model.serve == "transformers" else {}) | model.extra_body
        url = f"http://{HOST}:{self.port}/v1"
        return model.model_copy(update={"base_url": url, "api_key_env": variable, "extra_body": body})

    def check_alive(self) -> None:
        if not psutil.pid_exists(self.pid):
            raise self.failure("has ended")

    def failure(self, what: str) -> RunError:
        text = self.log.read_bytes()[self.offset :].decode(errors="replace").replace(self.key, "***")
        causes = list(dict.fromkeys(ERROR.findall(text)))[-CAUSES:]
        lines = [f"The server of {self.name} {what}.", *causes, f"The end of {self.log}:"]
        return RunError("\n".join([*lines, *text.splitlines()[-LOG_LINES:]]))


def executable(model: Model, role: str) -> str:
    name = model.server.executable or ("llama-server" if model.serve == "llama.cpp" else str(model.serve))
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if not found:
        remedy = f"Install it, in any environment, and give its path as {role}.server.executable."
        raise InputError(f"{role}.serve: cannot find the program {name}. {remedy}")
    if model.name.endswith(".gguf") and not Path(model.name).is_file():
        raise InputError(f"{role}.name: there is no file {model.name}.")
    return str(Path(found).absolute())


def command(model: Model, program: str, port: int, gpu_bytes: float | None) -> list[str]:
    """The command line that starts the server. vLLM takes its memory as a fraction of the whole GPU's."""
    words: list[object] = [program, *(_llama_options(model) if model.serve == "llama.cpp" else ["serve", model.name])]
    if model.serve == "vllm":
        words += ["--max-model-len", model.server.context, "--max-num-seqs", model.concurrency]
        # Otherwise the model's own defaults would apply to whatever a request leaves out.
        words += ["--generation-config", "vllm", *NO_THINKING]
        if gpu_bytes:
            words += ["--gpu-memory-utilization", f"{model.server.memory * 2**30 / gpu_bytes:.3f}"]
    return list(map(str, [*words, *model.server.arguments, "--host", HOST, "--port", port]))


def _llama_options(model: Model) -> list[object]:
    """The slots share out the context. By default llama.cpp would also count cores that this process may not use."""
    from joblib import cpu_count

    source = "--model" if model.name.endswith(".gguf") else "--hf-repo"
    words: list[object] = [source, model.name, "--alias", model.name, "--parallel", model.concurrency]
    words += ["--ctx-size", model.server.context * model.concurrency, "--threads", cpu_count(only_physical_cores=True)]
    return [*words, "--jinja", "--reasoning", "off", "--no-webui"]


class Server:
    """What the server's actor hosts. The server sees the GPU that Ray gave to that actor."""

    def __init__(self, model: Model, program: str, log: Path) -> None:
        with socket.create_server((HOST, 0)) as free:
            port, key = free.getsockname()[1], secrets.token_hex(16)
        # Ray's PYTHONPATH is for this environment, and the server's helper programs are in its own folder.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | ENVIRONMENT
        variables |= dict.fromkeys(("VLLM_API_KEY", "LLAMA_API_KEY"), key)
        variables |= {"PATH": os.pathsep.join([str(Path(program).parent), *os.get_exec_path()])}
        words = ["sh", "-c", TETHER, "sh", *command(model, program, port, _gpu_bytes(model))]
        with log.open("a") as output:
            offset = output.tell()
            self._process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=output, stderr=output, env=variables, start_new_session=True
            )
        threading.Thread(target=self._process.wait, daemon=True).start()
        self._served = Served(model.name, port, key, self._process.pid, log, offset)
        self._patience = model.server.patience

    def healthy(self) -> Served:
        deadline = time.monotonic() + self._patience
        while not self._answers():
            self._served.check_alive()
            if time.monotonic() > deadline:
                raise self._served.failure(f"is not up after {self._patience:g} s, its server.patience")
            time.sleep(0.2)
        return self._served

    def stop(self) -> None:
        """Stop the server and wait, so that the GPU's memory is free for whatever comes next."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(15)
            os.killpg(self._process.pid, signal.SIGKILL)

    def _answers(self) -> bool:
        connection = HTTPConnection(HOST, self._served.port, timeout=5)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


def _gpu_bytes(model: Model) -> float | None:
    if model.serve != "vllm":
        return None
    import torch

    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else None
