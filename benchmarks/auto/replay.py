"""`auto` on recorded answers of large models, which a loopback server replays.

A replay cannot answer a new prompt, so these runs search neither wording nor retrieval.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import evoray
from evoray.backends.chat import rough_tokens
from evoray.data.cells import folded
from evoray.evaluators.system import store

SEED_PROMPT = "Classify the following text into one of the given categories."
VECTORS = TemporaryDirectory()
PRICES = {"mixtral": {"input": 0.6, "output": 0.6}, "gpt4": {"input": 10, "output": 30}}
"""Dollars per million tokens, at about what hosts charged for these models when the answers were recorded."""


class Replay(BaseHTTPRequestHandler):
    """The model's name is the column of the reply, and the last message is the row's text."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        self.reply({"data": [{"id": name} for name in ("seed", *PRICES)]})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = self.server.rows.get(folded(body["messages"][-1]["content"]), {}).get(body["model"], "OK")
        usage = {"prompt_tokens": sum(rough_tokens(each["content"]) for each in body["messages"])}
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        self.reply({"choices": [choice], "usage": usage | {"completion_tokens": rough_tokens(text)}})

    def reply(self, body: dict) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def replayed(rows: list[dict], column: str, instruction: str = SEED_PROMPT) -> Iterator[dict]:
    """The settings of a run whose model is the replay of these rows."""
    with Server(("127.0.0.1", 0), Replay) as server:
        server.rows = {folded(row[column]): row for row in rows}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": f"{{{column}}}"}]
        model = {"name": "seed", "base_url": f"http://127.0.0.1:{server.server_port}/v1"}
        yield {"model": model, "messages": messages, "generations": 0, "data.limit": None}
        server.shutdown()


def shuffled(data: Path, name: str, seed: int) -> list[dict]:
    rows = list(map(json.loads, (data / "recorded" / f"{name}.jsonl").read_bytes().splitlines()))
    return [rows[place] for place in np.random.default_rng(seed).permutation(len(rows))]


def written(folder: Path, columns: list[str], **splits: list[dict]) -> Path:
    folder.mkdir()
    for split, rows in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(json.dumps({c: row[c] for c in columns}) + "\n" for row in rows))
    return folder


def labelled(data: Path, name: str, seed: int, scratch: Path, count: int) -> tuple[evoray.Result, dict[str, float]]:
    """A run with so many labelled rows, of which a quarter are validation. All other rows are its test."""
    rows, cut = shuffled(data, name, seed), count * 3 // 4
    path = written(scratch / "data", ["text", "label"], train=rows[:cut], validation=rows[cut:count], test=rows[count:])
    with replayed(rows, "text") as settings:
        result = evoray.run("auto", settings | {"data.path": path, "seed": seed}, out=scratch / "run")
    figures = {"model alone": result.baseline.test["accuracy"], "recommended": result.best.test["accuracy"]}
    figures["GEPA"] = fmean(row["gepa"] == row["label"] for row in rows[count:])
    return result, figures | {"calls of the recommended": result.best.test["calls"]}


def cascade(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    """The cascade is the member that is best out of fold among those with at most 0.25 calls a row."""
    result, figures = labelled(data, name, seed, scratch, 640)
    allowed = [each for each in result.front if each.train["calls"] <= 0.25]
    best, free = (
        max(allowed, key=lambda each: each.train["accuracy"]),
        min(allowed, key=lambda each: each.train["calls"]),
    )
    own = {"cascade": best.test["accuracy"], "calls of the cascade": best.test["calls"]}
    return figures | own | {"student alone": free.test["accuracy"]}


def reviews(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    result, figures = labelled(data, name, seed, scratch, 320)
    return figures | {"the start is recommended": result.recommended == result.baseline.id}


def agreement(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    """Of 2,000 rows without labels, 800 teach the student, 500 certify it, and 700 test the promise."""
    rows = shuffled(data, name, seed)
    path = written(scratch / "data", ["text"], train=rows[:800], validation=rows[800:1300], test=rows[1300:])
    # The splits share their rows' vectors, which depend on no split.
    with replayed(rows, "text") as settings, patch.object(store, "COMPUTED", VECTORS.name):
        result = evoray.run(
            "auto", settings | {"data.path": path, "seed": seed, "agreement": 0.95}, out=scratch / "run"
        )
    test = result.best.test
    return {"agreement": test["agreement"], "promise kept": test["agreement"] >= 0.95, "no call": 1 - test["calls"]}


def router(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    """Costs are shares of GPT-4's. The line mixes the two models at random, so it never pays for both."""
    rows, columns = shuffled(data, name, seed), ["question", "answer"]
    path = written(scratch / "data", columns, train=rows[:500], validation=rows[500:600], test=rows[600:])
    with replayed(rows, "question", "Solve the problem.") as settings:
        models = [{"name": model, "price": PRICES[model]} for model in ("gpt4", "mixtral")]
        own = {"data.path": path, "seed": seed, "models": models, "student": "none", "budget.usd": 100}
        result = evoray.run("auto", settings | own, out=scratch / "run")
    points = sorted((each.test["cost"], each.test["accuracy"]) for each in (*result.front, result.baseline))
    (low, worst), high, best = points[0], result.baseline.test["cost"], result.baseline.test["accuracy"]
    between = [(cost, accuracy) for cost, accuracy in points if low < cost < high]
    leads = [accuracy - np.interp(cost, (low, high), (worst, best)) for cost, accuracy in between]
    costs, accuracies = zip(*points, strict=True)
    figures = {"Mixtral": worst, "GPT-4": best, "mean lead over the line": fmean(leads), "least lead": min(leads)}
    figures["cost at 95% of GPT-4"] = np.interp(0.95 * best, np.maximum.accumulate(accuracies), costs) / high
    return figures | {"the line's cost there": np.interp(0.95 * best, (worst, best), (low, high)) / high}
