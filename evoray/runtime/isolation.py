"""Calling a user's function outside the actor's own process, so that whatever it does fails only that call.

This is no sandbox: the function has the user's files and network.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

from evoray.errors import RunError

SECRET_NAME = re.compile(
    r"(?i)KEY|TOKEN(?!IZER)|SECRET|PASSW|CREDENTIAL|(?<![A-Z])(?:AUTH|AUTHORIZATION|PAT|PASS|HEADERS)(?![A-Z])"
)
URL_WITH_PASSWORD = re.compile(r"://[^/\s]+@")


@dataclass(frozen=True)
class Call:
    value: Any = None
    seconds: float = 0
    error: str | None = None
    """Why there is no value, as in `timed out after 5 s`."""
    details: str = ""
    """The traceback of an exception."""
    printed: str = ""
    """The end of what the function printed."""


@dataclass(frozen=True)
class Secrets:
    """The environment variables that are kept from a function: the `named` ones, and all that look like secrets."""

    named: Collection[str]
    allowed: Collection[str]

    def removed_from(self, variables: Mapping[str, str]) -> dict[str, str]:
        def is_secret(name: str) -> bool:
            return name in self.named or bool(SECRET_NAME.search(name) or URL_WITH_PASSWORD.search(variables[name]))

        return {name: value for name, value in variables.items() if name in self.allowed or not is_secret(name)}


class Isolated:
    """What an actor hosts. Each call gets a new process, unless that `is_reused` until a call fails."""

    def __init__(self, code: bytes, is_reused: bool, secrets: Secrets | None = None) -> None:
        """`code` unpickles to something that builds the function."""
        self.code, self.is_reused = code, is_reused
        self.variables = secrets.removed_from(os.environ) if secrets else dict(os.environ)
        self.supervisor = self._started()
        if error := self.call(None).error:
            raise RunError(f"An actor could not load your code, which {error}")

    def call(self, arguments: Sequence[Any] | None, seconds: float | None = None, memory: float | None = None) -> Call:
        """`memory` is in GiB, for the process and all that it starts."""
        try:
            self.supervisor.send([arguments, seconds, memory])
            return Call(**json.loads(self.supervisor.recv_bytes()))
        except (EOFError, OSError):
            self.supervisor = self._started()
            return Call(error="ended the process that supervises it")

    def _started(self) -> Connection:
        ours, theirs = Pipe()
        with theirs:
            subprocess.run(
                [sys.executable, "-u", "-m", "evoray.runtime.supervisor", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                env=self.variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                check=True,
            )
        ours.send([sys.path, self.code, self.is_reused])
        return ours
