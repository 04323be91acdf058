"""The keys under which replies are kept, and the cache on disk that all runs share."""

import json
import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from evoray.backends.chat import Reply, Request
from evoray.search.candidates import digest
from evoray.spec.language_model import Model

FOLDER_VARIABLE = "EVORAY_CACHE"
FILE = "replies-1.sqlite"
"""Raise the number with any change that makes an embedded model reply differently to the same request."""
MOST_REPLIES = 1_000_000
SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT, facts TEXT);
DELETE FROM replies WHERE rowid <= (SELECT max(rowid) FROM replies) - {MOST_REPLIES};
"""


def reply_key(scope: object, model: Model, request: Request) -> str:
    """The key of a whole request. Its `scope` is the role in a run's journal, and the server in the cache."""
    asked = {name: getattr(request, name) for name in ("turns", "max_tokens", "temperature", "seed")}
    flags = ["logprobs"] if request.logprobs else []
    flags += filter(None, (request.fields, *request.turn_fields))
    return digest(scope, model.name, model.extra_body, asked, *request.roles, *flags, *request.choices)


class ReplyCache:
    """A cache that cannot be read or written only saves nothing. It never ends a run."""

    def __init__(self) -> None:
        from huggingface_hub.constants import HF_ASSETS_CACHE

        folder = Path(os.environ.get(FOLDER_VARIABLE) or Path(HF_ASSETS_CACHE, "evoray", "replies")).expanduser()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(folder / FILE, check_same_thread=False)
            self._db.executescript(SCHEMA)
        except (OSError, sqlite3.Error):
            self._db = sqlite3.connect(":memory:", check_same_thread=False)

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> tuple[Reply, dict[str, Any]] | None:
        """A reply, and what its run had learnt about the server."""
        with suppress(sqlite3.Error, ValueError, TypeError):
            for reply, facts in self._db.execute("SELECT reply, facts FROM replies WHERE key = ?", [key]).fetchall():
                return Reply(**json.loads(reply)), json.loads(facts)
        return None

    def add(self, replies: Mapping[str, Reply], facts: Mapping[str, Any]) -> None:
        """Failures are left out, since the next run may not have them."""
        rows = [(key, json.dumps(vars(each)), json.dumps(facts)) for key, each in replies.items() if not each.failure]
        with suppress(sqlite3.Error), self._db:
            self._db.executemany("REPLACE INTO replies VALUES (?, ?, ?)", rows)
