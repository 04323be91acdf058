"""Copying a model's folder through Ray from the driver's machine to an actor's machine that does not have it."""

from pathlib import Path
from typing import Any

import filelock
import huggingface_hub
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from evoray.search.candidates import digest

CHUNK = 64 * 2**20
Listing = dict[str, tuple[int, int]]


def from_node(node: str, folder: str) -> str:
    """The folder itself where both machines see the same, and else a copy, which is kept for later runs."""
    if node == ray.get_runtime_context().get_node_id():
        return folder
    files = ray.get(_on(node, _listing).remote(folder))
    return folder if not files or files == _listing(folder) else str(copy(node, folder, files))


def copy(node: str, folder: str, files: Listing) -> Path:
    home = huggingface_hub.cached_assets_path("evoray", "copies", digest(folder, files)[:24])
    with filelock.FileLock(home / "lock"):
        if not (home / "model").exists():
            (draft := home / "part").mkdir(exist_ok=True)
            for name, (size, _) in files.items():
                with (draft / name).open("wb") as file:
                    for start in range(0, size, CHUNK):
                        file.write(ray.get(_on(node, _chunk).remote(Path(folder, name), start, CHUNK)))
            draft.rename(home / "model")
    return home / "model"


def _on(node: str, function: Any) -> Any:
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node, False))


def _listing(folder: str) -> Listing:
    """Each file's size and modification time."""
    files = (path for path in Path(folder).glob("*") if path.is_file())
    return {path.name: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


def _chunk(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)
