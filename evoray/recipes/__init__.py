"""The built-in specs."""

from pathlib import Path

from evoray.errors import InputError

FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def text(name: str) -> str:
    """A recipe as commented YAML, which can be saved, edited and run. Its first line says what it is for."""
    if name not in names():
        raise InputError(f"There is no recipe {name!r}. The recipes: {', '.join(names())}.")
    return (FOLDER / f"{name}.yaml").read_text(encoding="utf-8")
