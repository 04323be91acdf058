"""A CUDA device on a machine without one, and actors that run on it in this process.

All arithmetic is the CPU's. Each storage is marked with the device that it would be on, and whatever CUDA refuses is
refused. That finds misplaced tensors, and says nothing about kernels, rounding, memory or speed.
"""

import io
import pickle
import threading
from contextlib import contextmanager, nullcontext

import cloudpickle
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from evoray.runtime.placement import GIB, Node, place

CUDA = torch.device("cuda", 0)
CARD = Node(cores=1, ram=64 * GIB, gpus=1, gpu_memory=24 * GIB)
TAKE_CPU_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}


class WrongDevice(Exception):
    """It is no RuntimeError, which the checks of the fast paths would take for a reason to fall back."""


class _Thread(threading.local):
    is_pretending = False
    allocates_on_gpu = False
    """The running torch function has an argument on the GPU, where its C++ code then allocates too."""


_thread = _Thread()


def _storage(tensor):
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        if tensor.is_meta or tensor.is_mkldnn:
            return None
        return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def is_on_gpu(tensor):
    return getattr(_storage(tensor), "is_on_gpu", False)


def _tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _marked(value, on_gpu=True):
    for storage in map(_storage, _tensors_in(value)):
        if storage is not None:
            storage.is_on_gpu = on_gpu
    return value


def _names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class _Kernels(TorchDispatchMode):
    """The kernels' rule: all operands are on one device, apart from scalars, indices and the source of a copy."""

    def __init__(self, operations):
        super().__init__()
        self.operations = operations

    def __torch_dispatch__(self, kernel, types, arguments=(), keywords=None):
        name, operands = kernel.overloadpacket.__name__, _tensors_in(arguments, keywords)
        uses_gpu = any(map(is_on_gpu, operands)) if operands else _thread.allocates_on_gpu
        if name == "copy_" or not uses_gpu:
            return kernel(*arguments, **keywords or {})
        bound = _tensors_in(arguments[0], arguments[2:]) if name in TAKE_CPU_INDICES else operands
        if kernel.namespace == "mkldnn" or any(each.ndim and not is_on_gpu(each) for each in bound):
            raise WrongDevice(f"{kernel} has operands on both the CPU and the GPU")
        self.operations.add(name)
        return _marked(kernel(*arguments, **keywords or {}))


class _Interface(TorchFunctionMode):
    """What Python code sees of the device, and how it moves tensors there and back."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = keywords or {}, getattr(function, "__name__", "")
        from_gpu = any(map(is_on_gpu, _tensors_in(arguments, keywords)))
        if name == "__get__" and from_gpu:
            seen = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(function.__self__, "__name__", "")) in seen:
                return seen[attribute]
        if name in ("numpy", "__array__") and from_gpu:
            raise WrongDevice("a tensor on the GPU cannot become a NumPy array")
        if name in ("to", "cpu") and isinstance(arguments[0], Tensor):
            return _moved(arguments[0], ["cpu"] if name == "cpu" else arguments[1:], keywords)
        on_gpu = _names_gpu(keywords["device"]) if keywords.get("device") else from_gpu
        if (generator := keywords.get("generator")) and getattr(generator, "is_on_gpu", False) != on_gpu:
            raise WrongDevice(f"{name} has a generator of another device")
        if name != "_parse_to" and _names_gpu(keywords.get("device")):
            made = function(*arguments, **keywords | {"device": "cpu"})
            return _marked(made.clone() if name == "as_tensor" else made)
        before, _thread.allocates_on_gpu = _thread.allocates_on_gpu, on_gpu
        try:
            result = function(*arguments, **keywords)
        finally:
            _thread.allocates_on_gpu = before
        return _marked(result, on_gpu) if name in ("new_tensor", "__deepcopy__") else result


def _moved(tensor, arguments, keywords):
    def for_cpu(value):
        return "cpu" if _names_gpu(value) else value.dtype if isinstance(value, Tensor) else value

    goals = (each for each in (*arguments, *keywords.values()) if isinstance(each, Tensor | str | torch.device))
    goal = next(goals, tensor)
    on_gpu = is_on_gpu(goal) if isinstance(goal, Tensor) else _names_gpu(goal)
    result = tensor.to(*map(for_cpu, arguments), **{key: for_cpu(value) for key, value in keywords.items()})
    return _marked(result.clone() if result is tensor and on_gpu != is_on_gpu(tensor) else result, on_gpu)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.is_on_gpu = _names_gpu(device)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value):
        if isinstance(value, Tensor) and is_on_gpu(value):
            raise WrongDevice("a tensor on the GPU cannot leave its actor")
        return super().reducer_override(value)


def _sent(value):
    """A copy, as it would arrive in another process."""
    _Pickler(buffer := io.BytesIO()).dump(value)
    return pickle.loads(buffer.getvalue())


class Gpu:
    def __init__(self, monkeypatch):
        """From now on evoray finds one GPU with bf16, and places one actor there in place of Ray's."""
        self.operations = set()
        """The names of the kernels that have run on the device."""
        start_autocast = torch.autocast.__init__
        for target, value in {
            "torch.Generator": _Generator,
            "torch.autocast.__init__": lambda own, device_type, *a, **k: start_autocast(own, "cpu", *a, **k),
            "torch.cuda.is_current_stream_capturing": lambda: False,
            "evoray.models.hub.device": lambda: CUDA,
            "evoray.models.hub.dtype": lambda precision: torch.float32 if precision == "fp32" else torch.bfloat16,
            "evoray.engine.allocation.placed": lambda demand, *_: nullcontext(place(demand, [CARD])),
            "evoray.runtime.cluster.newcomers": lambda *_: None,
            "evoray.runtime.actors.pool": lambda build, count, *_: nullcontext(Actors(self, build, count)),
            "evoray.evaluators.weight_store.store": list,
        }.items():
            monkeypatch.setattr(target, value)

    @contextmanager
    def in_this_thread(self):
        if _thread.is_pretending:
            yield
            return
        _thread.is_pretending = True
        try:
            with _Interface(), _Kernels(self.operations):
                yield
        finally:
            _thread.is_pretending = False


class Actors:
    """The calls of a `Pool`, on one actor."""

    def __init__(self, gpu, build, count):
        self.gpu = gpu
        with gpu.in_this_thread():
            self.actors = [_sent(build)()] if count else []

    def wait_until_ready(self):
        pass

    def ask(self, method, *arguments, **keywords):
        with self.gpu.in_this_thread():
            return _sent(getattr(self.actors[0], method.__name__)(*arguments, **keywords))

    tell_all = ask

    async def call(self, method, *arguments, **keywords):
        return self.ask(method, *arguments, **keywords)

    async def call_of_size(self, size, method, *arguments):
        return self.ask(method, *arguments)

    def bound(self, method):
        return lambda *arguments: self.call(method, *arguments)

    async def produce(self, count, method, *arguments):
        first, *stored = self.ask(method, *arguments)
        return first, stored

    async def converse(self, count, method, reply, *arguments):
        replies = []
        while (said := self.ask(method, *arguments, replies))[0] is not None:
            replies.append(await reply(said[0]))
        return said[1:]
