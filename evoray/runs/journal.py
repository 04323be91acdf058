"""The SQLite record of a run's finished work. Each write is one transaction, so a kill leaves it whole."""

import json
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from evoray.llm.chat import Reply
from evoray.search.interfaces import Candidate, Generation, Score

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS generations (number INTEGER PRIMARY KEY, population TEXT, rejections TEXT, state TEXT);
CREATE TABLE IF NOT EXISTS candidates (
    id TEXT PRIMARY KEY, generation INTEGER, operator TEXT, parents TEXT, genome TEXT, score TEXT);
CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, rows INTEGER, score TEXT);
CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, role TEXT, reply TEXT);
"""


class Journal:
    def __init__(self, path: Path) -> None:
        # The event loop has a thread of its own, but only one thread works at a time.
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.executescript(SCHEMA)

    def close(self) -> None:
        self._db.close()

    def fact(self, name: str, default: Any = None) -> Any:
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: object) -> None:
        with self._db:
            self._db.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def generations(self) -> list[Generation]:
        # These first: another process may commit a generation between the two reads.
        finished = self._db.execute("SELECT * FROM generations ORDER BY number").fetchall()
        born: dict[int, list[Candidate]] = {}
        for name, number, operator, *columns in self._db.execute("SELECT * FROM candidates ORDER BY rowid"):
            parents, genome, score = map(json.loads, columns)
            candidate = Candidate(name, number, operator, tuple(parents), genome, Score(**score))
            born.setdefault(number, []).append(candidate)
        by_id = {candidate.id: candidate for children in born.values() for candidate in children}
        return [
            Generation(
                number,
                tuple(born.get(number, ())),
                tuple(by_id[name] for name in json.loads(ids)),
                *map(json.loads, rest),
            )
            for number, ids, *rest in finished
        ]

    def commit(self, generation: Generation) -> None:
        children = [
            [each.id, each.generation, each.operator, *map(json.dumps, (each.parents, each.genome, vars(each.score)))]
            for each in generation.children
        ]
        population = [member.id for member in generation.population]
        with self._db:
            self._db.executemany("INSERT INTO candidates VALUES (?, ?, ?, ?, ?, ?)", children)
            self._db.execute(
                "INSERT INTO generations VALUES (?, ?, ?, ?)",
                [generation.number, *map(json.dumps, (population, generation.rejections, generation.state))],
            )

    def score(self, key: str) -> Score | None:
        row = self._db.execute("SELECT score FROM scores WHERE key = ?", [key]).fetchone()
        return Score(**json.loads(row[0])) if row else None

    async def once(self, key: str, compute: Callable[[], Awaitable[Score]]) -> Score:
        """The recorded score, or else a new one, which is recorded unless it failed."""
        if recorded := self.score(key):
            return recorded
        score = await compute()
        if not score.error:
            with self._db:
                self._db.execute("REPLACE INTO scores VALUES (?, ?, ?)", [key, score.rows, json.dumps(vars(score))])
        return score

    def reply(self, key: str) -> Reply | None:
        row = self._db.execute("SELECT reply FROM calls WHERE key = ?", [key]).fetchone()
        return Reply(**json.loads(row[0])) if row else None

    def add_calls(self, role: str, calls: Mapping[str, Reply]) -> None:
        rows = [(key, role, json.dumps(vars(reply))) for key, reply in calls.items()]
        with self._db:
            self._db.executemany("REPLACE INTO calls VALUES (?, ?, ?)", rows)

    def forget_dead_ends(self, role: str | None) -> None:
        """Let a resumed run ask again where it got no answer, and ask `role` anew. The calls still count as spent."""
        with self._db:
            self._db.execute("DELETE FROM calls WHERE role = ? OR json_extract(reply, '$.failure') IS NOT NULL", [role])

    def usage(self) -> dict[str, Any]:
        spent = self.fact("spent", {})
        (candidates,) = self._db.execute("SELECT count(*) FROM candidates").fetchone()
        (rows,) = self._db.execute("SELECT total(rows) FROM scores").fetchone()
        counts = {unit: round(spent.get(unit, 0)) for unit in ("calls", "tokens")}
        usd = round(spent.get("usd", 0), 9) or None
        return counts | {"usd": usd, "candidates": candidates, "rows_scored": int(rows)}
