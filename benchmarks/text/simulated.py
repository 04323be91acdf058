"""A simulated task for any tool: a program of 16 settings, an evaluator that sleeps, and a scripted operator.

A setting is right at 1. The operator reads only the current program, so no tool gains from its prompt.
"""

import json
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SETTINGS = 16
START = "".join(f"x{place:02} = 0\n" for place in range(SETTINGS))
TARGETS = {"independent": 14 / SETTINGS, "chain": 8 / SETTINGS, "endless": 2}
"""In `independent`, each right setting counts. In `chain`, one counts only if all before it are right."""
EVALUATION_SECONDS, DEVIATION, OPERATOR_SECONDS = 10, 1.0, 2
"""Evaluations are lognormal with this mean and deviation of the logarithm: one in 100 takes over a minute."""


def settings_in(program: str) -> list[int]:
    return [int(each) for each in re.findall(r"(?m)^x\d+ = (\d+)", program)[:SETTINGS]]


def evaluate(program: str) -> float:
    """It appends its start, its end and its score to the run's log."""
    run, values = json.loads(os.environ["SIMULATED_RUN"]), settings_in(program)
    right = [each == 1 for each in values]
    score = ([*right, False].index(False) if run["task"] == "chain" else sum(right)) / SETTINGS
    if run["task"] == "endless":
        score = random.Random(str(values)).random()
    seconds = random.Random(f"{run['seed']} {values}").lognormvariate(-(DEVIATION**2) / 2, DEVIATION)
    seconds *= EVALUATION_SECONDS * run["scale"]
    with open(run["log"], "a") as log:  # noqa: PTH123
        print(json.dumps([time.time(), time.time() + seconds, score]), file=log)
    time.sleep(seconds)
    return score


def operator(task: str, rng: random.Random) -> Callable[[str], str]:
    """It changes one setting. On `chain`, it mends the first wrong one in a fifth of its replies."""

    def reply(prompt: str) -> str:
        values = settings_in(prompt.rpartition("# Current Program\n")[2])
        place, value = rng.randrange(SETTINGS), rng.randrange(2, 10**6)
        if task == "independent" and rng.random() < 0.5:
            value = 1
        if task == "chain" and rng.random() < 0.2:
            place, value = next((at for at, each in enumerate(values) if each != 1), 0), 1
        if "# Current Program\n" in prompt:
            return f"<<<<<<< SEARCH\nx{place:02} = {values[place]}\n=======\nx{place:02} = {value}\n>>>>>>> REPLACE"
        values[place] = value
        return "```\n" + "".join(f"x{at:02} = {each}\n" for at, each in enumerate(values)) + "```"

    return reply


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        self.reply({"data": [{"id": "scripted"}]})

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        time.sleep(self.server.seconds)
        message = {"role": "assistant", "content": self.server.answer("\n".join(e["content"] for e in messages))}
        self.reply({"choices": [{"message": message, "finish_reason": "stop"}]})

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

    def handle_error(self, *arguments: object) -> None:
        """A run that has reached its target is ended in the middle of its calls."""


@contextmanager
def served(answer: Callable[[str], str], seconds: float = 0) -> Iterator[str]:
    """The URL of a loopback endpoint that answers each prompt after so many seconds."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.answer, server.seconds = answer, seconds
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
