"""All that the engine knows about a method. docs/adding-a-method.md builds one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from evoray.data.dataset import Sets
from evoray.engine.archive import Archive
from evoray.engine.context import Context, S
from evoray.engine.evolution import Evolution
from evoray.engine.forecast import Workload
from evoray.engine.memory_estimate import MemoryNeed
from evoray.engine.services import Host, Services
from evoray.report.progress import Progress
from evoray.report.view import View
from evoray.search.candidates import Objective
from evoray.storage.export import files_of
from evoray.storage.result import Member, Result


@dataclass(frozen=True)
class Hosting(Generic[S]):
    """What a method runs in Ray actors."""

    memory: Callable[[S], MemoryNeed] = lambda spec: MemoryNeed()
    """What one individual's actor needs, estimated without loading a model."""
    host: Callable[[Context[S]], Host | None] = lambda context: None
    """Fetches the models, and says what each actor hosts. None means that no actor scores."""
    before_sweep: Callable[[S, Progress], object] = lambda spec, progress: None
    """Work that a sweep's trials share, which is done once while the GPU is still free."""


Export = Callable[[Path, Member, Result, bool], Mapping[str, bytes]]
"""A member's files, from the run folder, the member, the result, and whether `--merged` was given."""


@dataclass(frozen=True)
class Definition(Generic[S]):
    """A method needs the first three fields. The defaults of the others suit one with no data and no model."""

    spec: type[S]
    objectives: Callable[[S], list[Objective]]
    evolution: Callable[[Context[S], Any, Services], Evolution]
    """Builds the evaluator and the strategy from the run's context, its archive and its running services."""
    archive: Callable[[Context[S]], Archive] = Archive
    view: type[View] = View
    read_data: Callable[[S, Progress], Sets] = lambda spec, progress: {}
    resolve: Callable[[S, Sets, Progress], S] = lambda spec, sets, progress: spec
    """Checks the spec against its data, fills in what was left to be inferred, and says what it understood."""
    workload: Callable[[S, Sets], Workload] = lambda spec, sets: Workload(spec.population, spec.population)
    hosting: Hosting[S] = field(default_factory=Hosting)
    export: Export = lambda run, member, result, merged: files_of(member, result)
