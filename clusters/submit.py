"""Runs evoray on the head of a Ray cluster. docs/how-to/run-on-a-cluster.md has the whole recipe.

    ray submit clusters/NAME.yaml clusters/submit.py -- SPEC [KEY=VALUE ...] --out DIR
    ray submit clusters/NAME.yaml clusters/submit.py -- resume DIR

`ray submit` copies this file alone, so all else is in the installed package.
"""

import os
import sys
from pathlib import Path


def words_for(arguments: list[str]) -> list[str]:
    """A run's folder is taken from the home folder: the working directory of a Ray job is a temporary one."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--out=") else [word])]
    if words[:1] not in (["run"], ["sweep"], ["resume"], ["show"], ["export"], ["pretrain"], ["train"]):
        words.insert(0, "run")
    if words[0] == "run" and not {"--out", "--dry-run"} & set(words):
        sys.exit("Error: give --out DIR, the run's folder on the head.")
    for place, before in enumerate(words[:-1], start=1):
        if before in ("--out", "--to") or (place == 1 and before in ("resume", "show", "export")):
            words[place] = str(Path.home() / Path(words[place]).expanduser())
    return words


def environment_for(variables: dict[str, str]) -> dict[str, str]:
    """ssh passes on only the variables that begin with LC_, so a key travels as LC_OPENAI_API_KEY."""
    keys = {name[3:]: key for name, key in variables.items() if name[:3] == "LC_" and name.endswith(("_KEY", "_TOKEN"))}
    # The launcher sets OMP_NUM_THREADS=1, and the driver may have a classifier to train.
    kept = {name: value for name, value in variables.items() if name != "OMP_NUM_THREADS"}
    return {"RAY_ADDRESS": "auto"} | kept | keys


if __name__ == "__main__":
    command = [sys.executable, "-P", "-m", "evoray", *words_for(sys.argv[1:])]
    os.execve(sys.executable, command, environment_for(dict(os.environ)))
