"""The table for a GPU: the EGA paper's run, and each workload with 1 to 20 actors beside plain sequential.

    python benchmarks/throughput/gpu.py OUT

It downloads nothing: the weights and words are random, in the real shapes. The rows that matter most come first. None
begins after `--minutes`, and started again it continues. `evoray doctor` checks the scores of the fast paths.
"""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import figures
import standins
from children import Children
from measure import measure
from run import WORKLOADS
from workload import Setting, Workload

import evoray
from evoray.errors import InputError
from evoray.models import hub

ACTORS = {"ega": (1, 2, 4, 8, 20), "t5": (1, 4, 20), "smol": (1, 4), "mopo": (1, 4)}
Row = dict[str, object]


def papers_run(setting: Setting, size: dict) -> Row:
    """20 encoders for 100 generations on 3,072 rows, with the start-up and the test. The paper's took 52 minutes."""
    (children := Children(setting)).prepare()
    settings = {"data.path": setting.data / "sst2", "founders": children.base} | size
    usage = evoray.run("ega", settings, out=setting.scratch / "run", quiet=True).usage
    return {"candidates": usage.candidates, "seconds": usage.seconds}


def timed(kind: type[Workload], setting: Setting, way: str, rows: dict[str, Row], like: str) -> Row:
    """The plain way scores the candidates of the row `like`."""
    kind(setting).prepare()
    try:
        taken = measure(kind, setting, way, rows.get(like, {}).get("outcome"))
    except InputError as error:
        return {"refused": " ".join(str(error).split())}
    # The requests of MOPO's generator hold functions, and the plain way does not need them.
    taken.outcome.pop("model", None)
    return vars(taken) | {"candidates": len(taken.outcome["scores"])}


def jobs(setting: Setting, rows: dict[str, Row], names: list[str]) -> Iterator[tuple[str, Callable[[], Row]]]:
    for name in names:
        first = f"{(kind := WORKLOADS[name]).title}, actors=1"
        yield first, partial(timed, kind, replace(setting, actors=1), "ray", rows, first)
        yield f"{kind.title}, plain", partial(timed, kind, replace(setting, precision="fp32"), "plain", rows, first)
        for count in (each for each in ACTORS[name][1:] if each <= setting.candidates):
            yield f"{kind.title}, actors={count}", partial(timed, kind, replace(setting, actors=count), "ray", rows, "")


def table(rows: dict[str, Row]) -> str:
    lines = [
        "| Run | Seconds | Candidates/s | Times plain fp32 | Start-up s | GiB of RAM | GiB of GPU |",
        "|---" * 7 + "|",
    ]
    rates = {name: row["candidates"] / row["seconds"] for name, row in rows.items() if "seconds" in row}
    for name, row in rows.items():
        plain = rates.get(f"{name.rpartition(', ')[0]}, plain")
        values = [row.get("seconds"), rates.get(name), plain and name in rates and rates[name] / plain]
        values += map(row.get, ("startup", "memory", "gpu_memory"))
        cells = [f"{name} {row.get('refused', '')}".strip(), *(f"{each:.3g}" if each else "" for each in values)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=9)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--tiny", action="store_true", help="only to see that it runs")
    arguments = parser.parse_args()
    deadline, path = time.monotonic() + 60 * arguments.minutes, arguments.out / "gpu.json"
    arguments.out.mkdir(parents=True, exist_ok=True)
    os.environ["HF_HUB_OFFLINE"] = "1"
    hub.silence()
    rows = json.loads(path.read_text()) if path.exists() else {}
    with TemporaryDirectory() as scratch:
        standins.write(models := Path(scratch, "stand-ins"), arguments.tiny)
        scale, candidates = (0.01, 2) if arguments.tiny else (1, 20)
        setting = Setting(models, models, Path(scratch), "auto", scale, candidates, "auto")
        size = {"population": 2, "generations": 1, "data.limit.train": 32} if arguments.tiny else {}
        work = {"The EGA paper's run": partial(papers_run, setting, size)}
        work |= jobs(setting, rows, arguments.workloads)
        for name in (each for each in work if each not in rows and time.monotonic() < deadline):
            rows[name] = work[name]()
            path.write_text(json.dumps(rows))
    print(figures.STAND_INS, figures.machine(), table(rows), sep="\n")
    if missing := [each for each in work if each not in rows]:
        print(f"Out of time for {len(missing)} more rows. Start it again for those.")
