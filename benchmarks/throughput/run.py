"""Candidates a second for a plain script, evoray and inference engines. Started again, it continues.

    python benchmarks/throughput/run.py OUT --data DATA
    python benchmarks/throughput/run.py OUT --offline

evoray runs in one process (tuned), on Ray (ray), and with a search's screening (raced). DATA has the folder sst2.
With it, a careful torch script joins, and so do CTranslate2, ONNX Runtime and EvoTorch where they are installed.
OUT gets throughput.json and throughput.png. The exit code is 1 if a fast score is wrong.
"""

import argparse
import json
import os
import sys
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import figures
import numpy as np
import standins
import torch
from children import Children
from generation import Generation
from instructions import Instructions, LongInstructions
from measure import matrix_rate, measure
from workload import Setting, Workload

from evoray.models import hub

WORKLOADS = {"ega": Children, "t5": Instructions, "smol": LongInstructions, "mopo": Generation}
TOLERANCE = {"fp32": 1e-4, "auto": 0.01}
PEERS = {
    "torch": ("fp32", "bf16"),
    "ctranslate2": ("fp32", "int8"),
    "onnxruntime": ("fp32", "int8"),
    "llama.cpp": ("bf16", "q8_0"),
}


def peer_ways(workload: Workload, setting: Setting, has_bf16: bool) -> list[str]:
    """Those that can run here."""
    names = [each for each in workload.peers if (setting.llama if each == "llama.cpp" else find_spec(each))]
    return [f"{name} {each}" for name in names for each in PEERS[name] if has_bf16 or each != "bf16"]


def one_round(workload: Workload, setting: Setting, rates: dict[str, float], with_peers: bool) -> dict[str, Any]:
    """By `way precision`. The first precision is the reference, and the last is the one that a search has."""
    kind, ways, precisions = type(workload), ["ray"], list(rates)
    if workload.raced:
        ways.append("raced")
    if kind is Children and find_spec("evotorch"):
        ways.append("evotorch")
    taken = {
        f"{way} {precision}": measure(kind, replace(setting, precision=precision), way, {})
        for way, precision in [("tuned", precisions[0]), *product(ways, precisions[-1:])]
    }
    tuned = next(iter(taken.values())).outcome
    plain = taken["plain fp32"] = measure(kind, setting, "plain", tuned)
    for way in peer_ways(workload, setting, "auto" in rates) if with_peers else ():
        taken[way] = measure(kind, setting, way, tuned)
    found = {}
    for name, each in taken.items():
        (way, precision), outcome = name.split(), each.outcome
        row = found[name] = {key: value for key, value in vars(each).items() if key != "outcome"}
        row |= {"candidates": len(outcome["scores"]), "tokens written": outcome.get("written")}
        row |= {"seconds of each generation": outcome["generations"]} if "generations" in outcome else {}
        if way in ("tuned", "ray") or (way in PEERS and kind is Children):
            row["error"] = np.abs(np.subtract(outcome["scores"], workload.reference(outcome, plain.outcome))).max()
        if way in ("tuned", "ray"):
            row["share"] = workload.flops(outcome) / each.seconds / rates[precision]
        if "answers" in outcome:
            exact = taken["torch fp32"].outcome if way in PEERS else tuned
            row["agreement"] = np.equal(outcome["answers"], exact["answers"]).mean()
    return found


def benchmark(arguments: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    path, models = arguments.out / "throughput.json", scratch / "stand-ins" if arguments.offline else None
    keys = {key: str(value) for key, value in vars(arguments).items() if key not in ("out", "repeats", "workloads")}
    about = {"machine": figures.machine(), "stand-ins": arguments.offline, "arguments": keys}
    record = json.loads(path.read_text()) if path.exists() else about | {"workloads": {}}
    if record | about != record:
        sys.exit(f"{path} is of another machine or other arguments.")
    rates = record.setdefault("matrix rate", {each: matrix_rate(each) for each in arguments.precisions})
    if models:
        standins.write(models, arguments.tiny)
    scale, candidates = (0.01, 2) if arguments.tiny else (arguments.scale, arguments.candidates)
    setting = Setting(
        models or arguments.data, models, scratch, "fp32", scale, candidates, arguments.actors, arguments.llama
    )
    for name in arguments.workloads:
        workload = WORKLOADS[name](setting)
        entry = record["workloads"].setdefault(name, {"title": workload.title, "size": workload.size, "rounds": []})
        workload.prepare()
        while len(entry["rounds"]) < arguments.repeats:
            entry["rounds"].append(one_round(workload, setting, rates, not arguments.offline))
            path.write_text(json.dumps(record, indent=1))
    return record


if __name__ == "__main__":
    precisions = ["fp32", "auto"] if hub.dtype("auto") == torch.bfloat16 else ["fp32"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path)
    source.add_argument("--offline", action="store_true", help="random weights and words of the real shapes")
    parser.add_argument("--llama", type=Path, help="has bin/llama-server, and NAME-bf16.gguf and NAME-q8_0.gguf")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--precisions", nargs="+", choices=TOLERANCE, default=precisions)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--candidates", type=int, help="in each workload")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows of a candidate")
    parser.add_argument("--actors", type=lambda text: text if text == "auto" else int(text), default="auto")
    parser.add_argument("--tiny", action="store_true", help="only to see that it runs")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.offline:
        os.environ["HF_HUB_OFFLINE"] = "1"
    hub.silence()
    with TemporaryDirectory() as scratch:
        record = benchmark(arguments, Path(scratch))
    print(figures.table(record))
    figures.plot(record, arguments.out / "throughput.png")
    wrong = [
        f"{entry['title']}, {name}: a score is off by {row['error']:.2g}."
        for entry in record["workloads"].values()
        for each in entry["rounds"]
        for name, row in each.items()
        if name.startswith(("tuned", "ray")) and not row["error"] <= TOLERANCE[name.split()[1]]
    ]
    sys.exit("\n".join(wrong) or None)
