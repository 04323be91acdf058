"""The seconds that each command takes, on a small file and a large one, and a run with no work beside a plain load.

    python benchmarks/prompt/commands.py DATA/isear

Each is a new process, and the median of three. The endpoint is simulated, and answers at once.
"""

import argparse
import csv
import json
import multiprocessing
import socket
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import calls

ROWS, REPEATS, MODEL = (200, 200_000), 3, "google/flan-t5-small"
EVORAY = [sys.executable, "-m", "evoray"]
PLAIN_LOAD = f"""import transformers
transformers.AutoTokenizer.from_pretrained({MODEL!r})
transformers.AutoModelForSeq2SeqLM.from_pretrained({MODEL!r})"""
NO_WORK = ["data.path=recipe:tickets", "data.limit={validation: 2, test: 2}", "generations=0", "model.cache=false"]


def report(commands: dict[str, list]) -> None:
    """Each repeat runs the commands in order, in an empty folder."""
    times = {name: [] for name in commands}
    for _ in range(REPEATS):
        with TemporaryDirectory() as folder:
            for name, words in commands.items():
                began = time.monotonic()
                subprocess.run(words, cwd=folder, check=True, capture_output=True)
                times[name].append(time.monotonic() - began)
    for name, seconds in times.items():
        print(f"| {name} | {median(seconds):.2f} |", flush=True)


def at_an_endpoint(path: Path, url: str, row: dict[str, str]) -> dict[str, list]:
    settings = [f"data.path={path}", "model.name=simulated", f"model.base_url={url}", "generations=1"]
    program = "import evoray, sys; evoray.run('prompt', dict(each.split('=') for each in sys.argv[1:]), out='python')"
    return {
        "dry run": [*EVORAY, "run", "prompt", *settings, "--dry-run"],
        "run": [*EVORAY, "run", "prompt", *settings, "--out", "run"],
        "run from Python": [sys.executable, "-c", program, *settings],
        "resume": [*EVORAY, "resume", "run", "generations=2"],
        "show": [*EVORAY, "show", "run"],
        "report": [*EVORAY, "report", "run"],
        "export": [*EVORAY, "export", "run", "--to", "export"],
        "evaluate": [*EVORAY, "evaluate", "run", f"data.path={path}", "data.limit.test=300"],
        "send.py": [sys.executable, "export/send.py", json.dumps(row)],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    source = map(json.loads, (parser.parse_args().data / "train.jsonl").read_text().splitlines())
    truth = {f"{row['text']} ({n})": row["label"] for n, row in enumerate(islice(cycle(source), max(ROWS)))}
    listener, calls.LATENCY = socket.create_server(("127.0.0.1", 0)), 0
    multiprocessing.Process(target=calls.serve, args=(listener, truth), daemon=True).start()
    no_work = [*EVORAY, "run", "prompt", *NO_WORK, "--out", "run"]
    report({"--help": [*EVORAY, "--help"], "plain load": [sys.executable, "-c", PLAIN_LOAD], "no work": no_work})
    for count in ROWS:
        with TemporaryDirectory() as folder:
            with (path := Path(folder, "rows.csv")).open("w", newline="") as file:
                csv.writer(file).writerows([("text", "label"), *islice(truth.items(), count)])
            print(f"\n{count:,} rows")
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            report(at_an_endpoint(path, url, {"text": next(iter(truth))}))
