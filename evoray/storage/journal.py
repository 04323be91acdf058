"""The SQLite record of a run's finished work. Each write is one transaction, so a kill cannot corrupt it."""

import json
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from evoray.backends.chat import Reply
from evoray.data.dataset import Dataset
from evoray.errors import InputError
from evoray.search.candidates import Candidate, Generation, Score
from evoray.search.trials import TEST_BLOCKS
from evoray.storage.migration import mark_doubtful_scores, name_weight_parts, upgraded_spec, with_named_parts

FORMAT = 3
"""The journal's format, kept in SQLite's `user_version`, which format 1 left at 0."""
TICK_SECONDS = 1.0
SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS generations (number INTEGER PRIMARY KEY, population TEXT, rejections TEXT, state TEXT);
CREATE TABLE IF NOT EXISTS candidates (
    id TEXT PRIMARY KEY, generation INTEGER, operator TEXT, parents TEXT, genome TEXT, score TEXT, reason TEXT);
CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, rows INTEGER, score TEXT);
CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, role TEXT, reply TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Journal:
    def __init__(self, path: Path) -> None:
        """A new file gets the tables. An existing one is not changed by being opened."""
        self.path = path
        self._series = ""
        # The event loop has a thread of its own, but only one thread works at a time.
        self._db = sqlite3.connect(path, check_same_thread=False)
        if not self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            self._db.executescript(SCHEMA)
        self._db.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self._db.close()

    @property
    def format(self) -> int:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise InputError(f"{self.path} has format {version}, and this evoray reads up to {FORMAT}. Upgrade evoray.")
        return version or 1

    def upgrade(self) -> None:
        with self._reading(), self._db:
            self._db.execute("BEGIN")
            if self.format == 1:
                mark_doubtful_scores(self._db, self.fact("spec", {}))
            name_weight_parts(self._db)
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def check(self) -> None:
        """Reject a file that is not a complete run journal, before anything relies on it."""
        with self._reading():
            if (state := self._db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise ValueError(state.rpartition("\n")[2])
            if not (isinstance(self.fact("spec"), dict) and isinstance(self.fact("data"), dict)):
                raise ValueError("the run's spec or rows are missing")
            self.usage()
            self._db.execute("SELECT 1 FROM calls, generations LIMIT 1")

    def spec(self) -> dict[str, Any]:
        return upgraded_spec(self.fact("spec")) if self.format == 1 else self.fact("spec")

    def sets(self) -> dict[str, Dataset]:
        with self._reading():
            return {name: Dataset(**fields) for name, fields in self.fact("data").items()}

    def facts_of_the_models(self) -> dict[str, Any]:
        """What the run has learned about its models, such as the reply limit, which also applies to new rows.

        A fact whose name begins with `task:` also applies to another model.
        """
        names = (name for (name,) in self._db.execute("SELECT name FROM facts").fetchall())
        of_the_run = ("spec", "given spec", "data", "spent", "seconds", "fingerprint", "moves", "cached", TEST_BLOCKS)
        return {name: self.fact(name) for name in names if not name.startswith(of_the_run)}

    @contextmanager
    def series(self, number: int) -> Iterator[None]:
        """In this block, scores and replies are recorded separately from any other series. The default series is 0."""
        self._series = f"{number}:" if number else ""
        try:
            yield
        finally:
            self._series = ""

    @contextmanager
    def keeping_time(self, seconds: Callable[[], float]) -> Iterator[None]:
        """Record the elapsed time continuously, so that a kill loses at most a second of it."""

        def tick() -> None:
            with closing(Journal(self.path)) as own:
                while not ended.wait(TICK_SECONDS):
                    # The run's own writes report a full disk.
                    with suppress(sqlite3.Error):
                        own.set_fact("seconds", seconds())

        ended, clock = threading.Event(), threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield
        finally:
            ended.set()
            clock.join()

    def fact(self, name: str, default: Any = None) -> Any:
        with self._reading():
            row = self._db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
            return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: object) -> None:
        with self._db:
            self._db.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def generations(self) -> list[Generation]:
        with self._reading():
            # These are read first, since another process may commit a generation between the two reads.
            finished = self._db.execute("SELECT * FROM generations ORDER BY number").fetchall()
            is_outdated = self.format < FORMAT
            by_id, children = dict[str, Candidate](), defaultdict[int, list[Candidate]](list)
            for name, number, operator, *columns in self._db.execute("SELECT * FROM candidates ORDER BY rowid"):
                parents, genome, score, *reason = map(json.loads, filter(None, columns))
                genome = with_named_parts(genome) if is_outdated else genome
                by_id[name] = Candidate(name, number, operator, tuple(parents), genome, Score(**score), *reason)
                children[number].append(by_id[name])
            return [
                Generation(number, tuple(children[number]), tuple(by_id[name] for name in ids), *rest)
                for number, (ids, *rest) in ((number, map(json.loads, columns)) for number, *columns in finished)
            ]

    def commit(self, generation: Generation) -> None:
        children = [
            [c.id, c.generation, c.operator, *map(json.dumps, (c.parents, c.genome, vars(c.score), c.reason))]
            for c in generation.children
        ]
        columns = ([member.id for member in generation.population], generation.rejections, generation.state)
        with self._db:
            self._db.executemany("INSERT INTO candidates VALUES (?, ?, ?, ?, ?, ?, ?)", children)
            row = [generation.number, *map(json.dumps, columns)]
            self._db.execute("INSERT INTO generations VALUES (?, ?, ?, ?)", row)

    def score(self, key: str) -> Score | None:
        row = self._db.execute("SELECT score FROM scores WHERE key = ?", [self._series + key]).fetchone()
        with self._reading():
            return Score(**json.loads(row[0])) if row else None

    def add_score(self, key: str, score: Score) -> None:
        with self._db:
            row = [self._series + key, score.rows, json.dumps(vars(score))]
            self._db.execute("REPLACE INTO scores VALUES (?, ?, ?)", row)

    def reply(self, key: str) -> Reply | None:
        row = self._db.execute("SELECT reply FROM calls WHERE key = ?", [self._series + key]).fetchone()
        with self._reading():
            return reply if row and not (reply := Reply(**json.loads(row[0]))).unanswered else None

    def add_calls(self, role: str, calls: Mapping[str, Reply]) -> None:
        rows = [(self._series + key, role, json.dumps(vars(reply))) for key, reply in calls.items()]
        with self._db:
            self._db.executemany("REPLACE INTO calls VALUES (?, ?, ?)", rows)

    def forget_dead_ends(self, role: str | None) -> None:
        """Let a resumed run retry the failed calls and all calls of `role`. The old calls still count as spent."""
        with self._db:
            self._db.execute("DELETE FROM calls WHERE role = ? OR json_extract(reply, '$.failure') IS NOT NULL", [role])

    def forget_scores(self) -> None:
        with self._db:
            self._db.execute("DELETE FROM scores")

    def usage(self) -> dict[str, Any]:
        spent = self.fact("spent", {})
        (candidates,) = self._db.execute("SELECT count(*) FROM candidates").fetchone()
        (rows,) = self._db.execute("SELECT total(rows) FROM scores").fetchone()
        counts = {unit: round(spent.get(unit, 0)) for unit in ("calls", "tokens")}
        usd = round(spent.get("usd", 0), 9) or None
        return counts | {"usd": usd, "candidates": candidates, "rows_scored": int(rows), "cached": self.fact("cached")}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (sqlite3.DatabaseError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise damaged(self.path, error) from error


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged ({error}). Restore it from a copy. `evoray show` and `evoray export` work without it."
    )
