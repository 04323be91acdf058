"""A system as a folder that answers rows without evoray."""

from contextlib import closing
from pathlib import Path

from safetensors.numpy import load_file, save

from evoray.data.cells import text_of
from evoray.data.roles import distinct
from evoray.errors import InputError
from evoray.evaluators.system.fitting import OUT_OF_FOLD
from evoray.evaluators.system.genome import changed, query_of, share_of
from evoray.evaluators.system.store import path_of
from evoray.prompts.instruction import solved
from evoray.spec.common import ONLY_SET
from evoray.storage import folder as folders
from evoray.storage.export import SNIPPETS, files_of, json_bytes, package_of
from evoray.storage.result import Member, Result
from evoray.systems import exported

PACKAGE = "evoray_system"
NEEDS, TORCH_NEEDS = ["numpy", "safetensors", "scikit-learn"], ["torch", "transformers"]


def export(run: Path, member: Member, result: Result, merged: bool) -> dict[str, bytes]:
    system, genome = dict(member.system or {}), member.genome
    cheap_decoding = system.pop("cheap_decoding", None)
    files = {f"{kind}.safetensors": _tensors(run, name) for kind, name in system["files"].items()}
    if share_of(genome):
        files |= _prompt(exported.MODEL, member, result, genome=query_of(genome))
    if cheap_decoding:
        query = changed(query_of(genome), task_model=genome["cheap_model"])
        files |= _prompt(exported.CHEAP_MODEL, member, result, genome=query, decoding=cheap_decoding)
    if "retrieved" in genome:
        files[exported.INDEX] = _index(run)
    system |= {
        "files": list(system["files"]),
        "member": member.id,
        "validation": member.validation,
        "test": member.test,
    }
    has_torch = (system["encoder"] and "terms" in system["files"]) or any(
        b"import torch" in each for each in files.values()
    )
    script = "\n\n".join((SNIPPETS / f"{name}.txt").read_text() for name in ("system", "main"))
    files |= {exported.SYSTEM: json_bytes(system), exported.SCRIPT: script.encode()}
    files["requirements.txt"] = "".join(f"{each}\n" for each in (NEEDS + TORCH_NEEDS if has_torch else NEEDS)).encode()
    return files | package_of(PACKAGE, "systems.exported")


def _tensors(run: Path, name: str) -> bytes:
    if not (path := path_of(run, name)).exists():
        raise InputError(f"{path} is missing, and this member needs it. Copy the whole run folder.")
    return save({part: each for part, each in load_file(path).items() if part != OUT_OF_FOLD})


def _prompt(folder: str, member: Member, result: Result, **fields: object) -> dict[str, bytes]:
    """The system's scores are not those of the prompt alone, so they are left out."""
    alone = member.model_copy(update={"validation": {}, "test": {}, **fields})
    return {f"{folder}/{name}": content for name, content in files_of(alone, result).items()}


def _index(run: Path) -> bytes:
    with closing(folders.read_journal(run)) as journal:
        data = journal.sets()[ONLY_SET]
    rows = distinct(data.splits["train"], data)
    return json_bytes(
        {"texts": [text_of(row, data.inputs) for row in rows], "examples": [solved(row, data) for row in rows]}
    )
