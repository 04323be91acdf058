"""All that the engine knows of a method. docs/adding-a-method.md builds one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
from evoray.search.interfaces import Objective
from evoray.storage.export import files_of
from evoray.storage.result import Member, Result


@dataclass(frozen=True)
class Definition(Generic[S]):
    """A method needs the first three fields. The defaults of the others suit one that reads no data and no model."""

    spec: type[S]
    objectives: Callable[[S], list[Objective]]
    evolution: Callable[[Context[S], Any, Services], Evolution]
    """Builds the search from the run's context, its archive and its running services."""
    archive: Callable[[Context[S]], Archive] = Archive
    view: type[View] = View
    read_data: Callable[[S, Progress], Sets] = lambda spec, progress: {}
    resolve: Callable[[S, Sets, Progress], S] = lambda spec, sets, progress: spec
    """Checks the spec against its data, fills in what was left to be inferred, and says what it understood."""
    preview: Callable[[S, Sets], str] = lambda spec, sets: ""
    """What a dry run shows beyond that, such as a whole prompt."""
    workload: Callable[[S, Sets], Workload] = lambda spec, sets: Workload(spec.population, spec.population)
    memory: Callable[[S], MemoryNeed] = lambda spec: MemoryNeed()
    """What one individual's actor needs, found without reading any weights."""
    host: Callable[[Context[S]], Host | None] = lambda context: None
    """Fetches the models, and says what each individual's actor hosts. None means that no actor scores."""
    before_sweep: Callable[[S, Progress], object] = lambda spec, progress: None
    """Work that a sweep's trials share, which is done once while the GPU is still free."""
    export: Callable[[Path, Member, Result], Mapping[str, bytes]] = lambda run, member, result: files_of(member, result)
    export_merged: Callable[[Path, Member, Result], Mapping[str, bytes]] | None = None
    """The export as a whole model, where the usual one is an adapter."""
    for_new_rows: Callable[[S], S] | None = None
    """The spec with which `evaluate` scores a front. None means that the method is not scored on rows."""
    successor: Callable[[Mapping[str, Any]], str | None] = lambda values: None
    """The method that takes over a user's spec with these values, where they call for another."""
    cure: str = ""
    """What the user may try when the operators make no valid child."""
