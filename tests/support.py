"""What several test files share: the small real models, and a mock endpoint for faults."""

import json
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from evoray.backends.gateway import Gateway
from evoray.data.dataset import Dataset
from evoray.data.splits import read_dataset
from evoray.engine.context import Context
from evoray.engine.specs import definition_of
from evoray.operators.text.brief import OPENING
from evoray.report.progress import Progress
from evoray.search.budget import Budget
from evoray.spec.common import Data
from evoray.storage.journal import Journal

T5 = "google/flan-t5-small"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROBERTA = "FacebookAI/roberta-base"
EVORAY = [sys.executable, "-m", "evoray"]
SMALL_SEARCH = str(Path(__file__).with_name("small.yaml"))
KEY = "sk-test-0123456789abcdef"
TEAMS = ["account", "billing", "shipping", "technical"]


def tickets(**limit) -> Dataset:
    return read_dataset(Data(path="recipe:tickets", limit=limit), seed=0)


def context_of(spec, sets=None):
    """For the parts of a method that need no folder and no service."""
    journal, progress = Journal(":memory:"), Progress(quiet=True)
    objectives = definition_of(spec.method).objectives(spec)
    return Context(spec, sets or {}, objectives, Path(), journal, gateway_of(journal), progress, None)


def gateway_of(journal, say=print, **caps):
    return Gateway(journal, say, Budget(caps, journal))


def outcome(result):
    """All of a result but what it cost."""
    return result.model_dump(exclude={"usage"})


def completion(text, finish="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def error(status, message="no", **fields):
    return status, {"error": {"message": message, **fields}}


def last_turn(body):
    return body["messages"][-1]["content"]


def is_operator(body):
    """A short request is a chat that opens with the user, and a full brief is a single message."""
    first, *later = body["messages"]
    return first["role"] == "user" and (bool(later) or OPENING in first["content"])


def is_probe(body):
    return last_turn(body) == "Say OK."


def steady(body):
    """A model that repeats itself: each reply follows from the request alone."""
    mark = zlib.crc32(json.dumps([body["messages"], body.get("seed")]).encode())
    if not is_operator(body):
        return completion(TEAMS[mark % 4])
    if "Write another short example" in last_turn(body):
        return completion(f"Ticket: Trouble number {mark % 1000}.\nTeam: {TEAMS[mark % 4]}")
    if "Which teach the task best" in last_turn(body):
        return completion("2, 1" if "Example 2" in last_turn(body) else "1")
    return completion(f"Route {'this ' * (mark % 7)}ticket, way {mark % 1000}.")


class MockEndpoint(ThreadingHTTPServer):
    """`answer(body)` returns a status, a body and perhaps headers, or None to drop the connection."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = steady
        self.listing = (200, {"data": [{"id": "mock"}]})
        self.calls, self.keys, self.headers, self.delay = [], set(), set(), 0
        self.lock, self.in_flight, self.most_in_flight = threading.Lock(), 0, 0

    def spec(self, **overrides):
        """A run that loads no model, with the endpoint in both roles."""
        return {
            "data.path": "recipe:tickets",
            "data.limit": {"validation": 8, "test": 8},
            "model": {"name": "mock", "base_url": self.url, "patience": 2, "concurrency": 4},
            "objectives": ["performance", "length"],
            "population": 4,
            "generations": 2,
        } | overrides

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up on purpose."""


@contextmanager
def served():
    with MockEndpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def arguments(spec):
    return [f"{key}={json.dumps(value)}" for key, value in spec.items()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self._send(*self.server.listing if self.path == "/v1/models" else error(404))

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.calls.append(body)
            server.keys.add(self.headers.get("Authorization", "").removeprefix("Bearer "))
            server.headers.update(self.headers.values())
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.delay)
        response = server.answer(body) if self.path == "/v1/chat/completions" else error(404)
        with server.lock:
            server.in_flight -= 1
        if response:
            self._send(*response)
        else:
            self.close_connection = True

    def _send(self, status, body, headers=None):
        if isinstance(body, Iterator):
            self.send_response(status)
            self.end_headers()
            self.wfile.writelines(body)
            return
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
