"""Writing files and folders atomically."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from evoray.errors import InputError, RunError


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            draft = folder / f"{name}.part"
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / name)
    except OSError as error:
        with suppress(OSError):
            for name in files:
                (folder / f"{name}.part").unlink(missing_ok=True)
        raise RunError(f"Cannot write to {folder}: {error.strerror}.") from error


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write a folder atomically. The path must not exist, or must be an empty folder."""
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.part")
    shutil.rmtree(draft, ignore_errors=True)
    write_files(draft, files)
    try:
        draft.replace(folder)
    except OSError as error:
        raise RunError(f"Cannot write {folder}: {error.strerror}. Its files are in {draft}.") from error


def check_empty(folder: Path) -> None:
    """Reject an output folder that is not empty or cannot be created, before any work is done for it."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and evoray does not overwrite it. Choose a new or empty folder.")
    parent = next(each for each in folder.resolve().parents if each.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"Cannot create {folder}: {parent} is not a writable folder.")
