"""An embedded model whose answers are kept on disk, for all methods and seeds. A budget counts each as a call still."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from evoray.backends.chat import Reply, Request
from evoray.models.embedded import EmbeddedModel
from evoray.search.candidates import digest


class CachedModel:
    def __init__(self, name: str, folder: Path, precision: str) -> None:
        """Several processes may share the `folder`."""
        self.name, self.precision = name, precision
        self.db = sqlite3.connect(folder / "answers.sqlite", timeout=60, check_same_thread=False)
        self.db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, value)")

    @cached_property
    def model(self) -> EmbeddedModel:
        return EmbeddedModel(self.name, self.precision, few_rows=True)

    def complete(self, requests: Sequence[Request]) -> list[Reply]:
        keys = [(each.turns, each.max_tokens, each.temperature, each.seed) for each in requests]
        replies = self._kept(keys, requests, lambda new: map(vars, self.model.complete(new)))
        return [Reply(**each) for each in replies]

    def likeliest(self, prompts: Sequence, answers: Sequence) -> list:
        keys = [("likeliest", each.tokens, answers) for each in prompts]
        return self._kept(keys, prompts, lambda new: self.model.likeliest(new, answers))

    def likelihoods(self, prompts: Sequence, answers: Sequence) -> list:
        keys = [("likelihoods", each.tokens, answers) for each in prompts]
        return self._kept(keys, prompts, lambda new: self.model.likelihoods(new, answers))

    def _kept(self, keys: Sequence, questions: Sequence, compute: Callable) -> list:
        keys = [digest(self.name, self.precision, key) for key in keys]
        if new := {key: question for key, question in zip(keys, questions, strict=True) if not self._read(key)}:
            rows = list(zip(new, map(json.dumps, compute(list(new.values()))), strict=True))
            with self.db:
                self.db.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)
        return [json.loads(self._read(key)[0]) for key in keys]

    def _read(self, key: str) -> tuple[str] | None:
        return self.db.execute("SELECT value FROM answers WHERE key = ?", [key]).fetchone()
