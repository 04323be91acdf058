"""What decides a run's scores beside its spec and its rows: the user's code, and the files of models in folders.

Code is read from the live objects, so a notebook's counts too, and comments, layout and docstrings do not.
"""

import dis
import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from numbers import Number
from pathlib import Path
from string import Template
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from evoray.errors import InputError
from evoray.formatting import listed
from evoray.search.candidates import digest
from evoray.spec.common import Spec
from evoray.spec.functions import home_of, imported, is_installed
from evoray.storage.journal import Journal

FINGERPRINT = f"fingerprint under {sys.implementation.cache_tag}"
"""The name of the journal's fact. Another version of Python compiles the same code differently."""
PLAIN = (type(None), Number, str, bytes, range, Path, date, timedelta)
SAMPLED_BYTES = 2**20
"""So much is read from the middle of each of a model's files."""

_first_empty: dict[int, object] = {}
"""The containers that were empty when this process first read them: logs and caches, which fill up as runs go on."""

Fingerprint = Mapping[str, str]
"""A digest for each function, class, value or model, by its name."""


def fingerprint_of(spec: Spec) -> Fingerprint:
    """Code that cannot be imported is left out, since whatever needs it says so."""
    reader = _Reader()
    for name in spec.scoring_code():
        with suppress(InputError):
            reader.read(imported(name, "objectives"), name)
    return {name: digest(sorted(parts)) for name, parts in reader.found.items()} | model_folders(spec)


def model_folders(spec: Spec) -> dict[str, str]:
    """A digest of each model that decides scores from a folder or a GGUF file, which may change under the same name."""
    return {name: digest(*_samples(Path(name))) for name in spec.scoring_models() if Path(name).exists()}


def edits_since(journal: Journal, now: Fingerprint, ignored: Sequence[str]) -> list[str]:
    """The names that have changed since the journal recorded its fingerprint."""
    known = journal.fact(FINGERPRINT) or {}
    return [name for name in known if name in now and now[name] not in known[name] and name not in ignored]


def check(journal: Journal, spec: Spec, scored: bool) -> None:
    """Refuse to mix the scores of edited code with earlier ones. Until the start is `scored`, those are forgotten."""
    if edits := edits_since(journal, code := fingerprint_of(spec), spec.ignore_edits):
        if scored:
            raise InputError(
                f"{listed(edits, most=5, longest=120)} changed after this run was scored, so new scores would not "
                "match the recorded ones. Undo the change, or start a new run, for prompts with start_from. "
                "If it changes no score, list it in ignore_edits."
            )
        journal.forget_scores()
        journal.set_fact(FINGERPRINT, None)
    record(journal, code)


def record(journal: Journal, now: Fingerprint) -> None:
    """Record the first fingerprint. A later one adds an edit that was allowed, or a count that the run has changed."""
    known = journal.fact(FINGERPRINT) or {name: [] for name in now}
    journal.set_fact(FINGERPRINT, {name: sorted({*known[name], now.get(name, "")} - {""}) for name in known})


class _Reader:
    """Follows a function to all that it names, as far as that is the user's own."""

    def __init__(self) -> None:
        self.found: dict[str, set[str]] = defaultdict(set)
        self._seen: dict[int, object] = {}
        self._modules: set[str] = set()

    def read(self, root: Any, name: str) -> None:
        """The module of a function that the spec names is the user's own, even if it is installed."""
        self._modules.add(name.partition(":")[0])
        self._note(name.replace(":", "."), root)

    def _note(self, name: str, value: object) -> None:
        if isinstance(value, list | dict | set) and not value:
            _first_empty[id(value)] = value
        self.found[name].add(digest([] if id(value) in _first_empty else self._described(value)))

    def _described(self, value: Any) -> object:
        """A value as JSON. Code stands by its name, under which it is noted on its own."""
        if isinstance(value, PLAIN):
            return repr(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, FunctionType | type):
            name, is_new = f"{value.__module__}.{value.__qualname__}", self._is_new(value)
            if is_new and isinstance(value, type):
                self._read_class(value, name)
            if is_new and isinstance(value, FunctionType):
                self._read_function(value, name)
            return name
        if isinstance(value, list | dict) and not self._is_new(value):
            return "seen before"
        return [self._described(each) for each in self._members(value)]

    def _members(self, value: Any) -> Sequence[object]:
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(digest(self._described(each)) for each in value)
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, SimpleNamespace | Template) and self._is_new(value):
            return list(vars(value).items())
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return [value.fget]
        if self._is_users(type(value)) and self._is_new(value):
            slots = (
                {each.name: getattr(value, each.name, None) for each in fields(value)} if is_dataclass(value) else {}
            )
            for name, each in getattr(value, "__dict__", slots).items():
                self._note(f"{type(value).__module__}.{type(value).__qualname__}.{name}", each)
        if callable(value) or self._is_users(type(value)):
            # A cached function has the one that it wraps.
            return type(value), getattr(value, "__wrapped__", None)
        return ()

    def _read_class(self, kind: type, name: str) -> None:
        if self._is_users(kind):
            self._note(name, kind.__bases__)
            for key, each in vars(kind).items():
                if isinstance(each, FunctionType) or not key.startswith("__"):
                    self._note(f"{name}.{key}", getattr(each, "__func__", each))

    def _read_function(self, function: FunctionType, name: str) -> None:
        """A library's function counts only for what it closes over, as a decorator does over the user's function."""
        steps = list(_instructions(function.__code__))
        changing = {each for step, each in steps if step in ("STORE_GLOBAL", "STORE_DEREF")}
        for key, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                if key not in changing and (self._is_users(function) or callable(cell.cell_contents)):
                    self._note(f"{name}.{key}", cell.cell_contents)
        for key, each in vars(function).items():
            self._note(f"{name}.{key}", each)
        if not self._is_users(function):
            return
        self._note(name, (tuple(steps), function.__defaults__, function.__kwdefaults__))
        words = dict.fromkeys(each for step, each in steps if isinstance(each, str) and step != "LOAD_CONST")
        scopes = [function.__globals__, *map(vars, _imported_within(function, steps))]
        for scope in scopes:
            for word in (each for each in words if each in scope and each not in changing):
                self._note(f"{scope.get('__name__')}.{word}", value := scope[word])
                if isinstance(value, ModuleType) and home_of(value) and all(vars(value) is not s for s in scopes):
                    scopes.append(vars(value))

    def _is_users(self, code: FunctionType | type) -> bool:
        name = str(code.__module__)
        if name.partition(".")[0] == "evoray":
            return False
        return name in self._modules or name not in sys.modules or bool(home_of(sys.modules[name]))

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new


def _instructions(code: CodeType) -> Iterator[tuple[str, object]]:
    """Each step with its argument, through all inner functions. Where a jump lands depends on the layout."""
    for each in dis.get_instructions(code):
        if isinstance(each.argval, CodeType):
            yield from _instructions(each.argval)
        elif each.opname not in ("NOP", "EXTENDED_ARG"):
            yield each.opname, None if each.opcode in dis.hasjrel else each.argval


def _imported_within(function: FunctionType, steps: Sequence[tuple[str, object]]) -> Iterator[ModuleType]:
    """The user's modules that a function imports in its body. No installed library is imported for this."""
    package, module = function.__globals__.get("__package__"), ""
    for step, word in steps:
        if step not in ("IMPORT_NAME", "IMPORT_FROM"):
            continue
        module = str(word) if step == "IMPORT_NAME" else module
        name = module if step == "IMPORT_NAME" else f"{module}.{word}".lstrip(".")
        for whole in filter(None, [name, package and f"{package}.{name}"]):
            found = PathFinder.find_spec(top := whole.partition(".")[0])
            place = found and (found.origin or next(iter(found.submodule_search_locations or ()), ""))
            if place and not is_installed(top, Path(place)):
                # What is imported from a module need not be one, and the function itself reports any other fault.
                with suppress(Exception):
                    yield import_module(whole)


def _samples(model: Path) -> Iterator[tuple[str, int, str]]:
    """The size and a sample of each file. A time of change would not survive a copy."""
    files = model.iterdir() if model.is_dir() else [model]
    for path in sorted(each for each in files if each.suffix in (".json", ".jinja", ".safetensors", ".bin", ".gguf")):
        with path.open("rb") as file:
            file.seek(max(0, (size := path.stat().st_size) - SAMPLED_BYTES) // 2)
            yield path.name, size, hashlib.sha256(file.read(SAMPLED_BYTES)).hexdigest()
