"""Checks that this machine can run a spec. Each check reports what it found, or raises an error with a fix."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import psutil

from evoray.backends.gateway import Gateway
from evoray.backends.server import executable
from evoray.engine.event_loop import EventLoop
from evoray.engine.memory_estimate import demand_of
from evoray.engine.specs import definition_of
from evoray.errors import InputError, RunError
from evoray.formatting import counted
from evoray.runtime.gpu import usable_gpus
from evoray.runtime.placement import GIB, place
from evoray.search.budget import Budget
from evoray.spec.common import Spec
from evoray.spec.language_model import Model
from evoray.storage.journal import Journal

HEADERS = "import sysconfig; print(sysconfig.get_config_h_filename())"


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_fault: bool = False


def findings(spec: Spec) -> Iterator[Finding]:
    """A failed check does not stop the others, so one call shows everything that needs fixing."""
    checks: dict[str, Callable[[], str]] = {"Machine": _machine, "GPU": _gpu, "Fast paths": partial(_fast_paths, spec)}
    for role, model in spec.roles().items():
        if not model.embedded:
            checks[role.title()] = partial(_server if model.serve else _endpoint, role, model)
    for subject, check in (checks | {"Ray": partial(_ray, spec)}).items():
        try:
            yield Finding(subject, check())
        except (InputError, RunError) as error:
            yield Finding(subject, str(error), is_fault=True)


def _machine() -> str:
    from evoray.models import hub

    free, precision = psutil.virtual_memory().available / GIB, str(hub.dtype("auto")).removeprefix("torch.")
    return f"{counted(joblib.cpu_count(), 'core')} and {free:.1f} GiB of free RAM. precision=auto means {precision}."


def _gpu() -> str:
    """A GPU that torch cannot use fails the Ray check, if a model would be placed on it."""
    import torch

    if not (gpus := usable_gpus()).free:
        return (
            f"There is one, which cannot be used. {gpus.fault}" if gpus.is_installed else "None, so models use the CPU."
        )
    each = (f"{torch.cuda.get_device_name(n)} with {free / GIB:.1f} GiB free" for n, free in enumerate(gpus.free))
    return f"{', '.join(each)}, under CUDA {torch.version.cuda}."


def _fast_paths(spec: Spec) -> str:
    from evoray.commands.self_check import wrong_fast_paths
    from evoray.models import hub

    if not spec.fast_paths:
        return "They are turned off."
    try:
        wrong = wrong_fast_paths()
    except RuntimeError as error:
        wrong = [f"a model that failed with {str(error).splitlines()[0]!r}"]
    if wrong:
        raise RunError(f"They differ from the plain computation for {', '.join(wrong)}. Set fast_paths=false.")
    return f"T5, Llama, Qwen2 and BERT agree with the plain computation on {hub.device()}."


def _server(role: str, model: Model) -> str:
    """The server is not started, which would take minutes. vLLM compiles kernels as it starts."""
    program = executable(model, role)
    if model.serve == "vllm":
        python, missing = Path(program).with_name("python"), [] if shutil.which("gcc") else ["gcc"]
        header = python.exists() and subprocess.run([python, "-c", HEADERS], capture_output=True, text=True).stdout
        if header and not Path(header.strip()).with_name("Python.h").exists():
            missing.append("Python's headers")
        if missing:
            raise RunError(f"vLLM needs {' and '.join(missing)}. On Debian or Ubuntu, install gcc and python3-dev.")
    return f"{program} is installed, and will serve {model.name}."


def _endpoint(role: str, model: Model) -> str:
    with TemporaryDirectory() as folder, closing(Journal(Path(folder, "journal"))) as record, EventLoop() as loop:
        gateway = Gateway(record, lambda _: None, Budget({}, record))
        try:
            loop.run(gateway.endpoint(role, model))
        finally:
            loop.run(gateway.close())
    return f"{model.base_url} serves {model.name}. {model.key_line}"


def _ray(spec: Spec) -> str:
    """Check the resources that are free now, without asking an autoscaler for more."""
    from evoray.runtime.cluster import connected, free_nodes

    demand = demand_of(spec, definition_of(spec.method).hosting.memory(spec))
    if not (demand.individual or demand.operator or demand.servers):
        return "It is not needed, since no model is loaded here."
    with connected(spec.ray.address) as is_private:
        nodes = free_nodes(spec.ray)
    cores, gpus = counted(sum(each.cores for each in nodes), "core"), counted(sum(each.gpus for each in nodes), "GPU")
    where = "A private Ray" if is_private else f"A cluster of {counted(len(nodes), 'node')}"
    return f"{where} has {cores} and {gpus} free. {place(demand, nodes).reason}"
