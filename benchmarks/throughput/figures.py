"""The record of a benchmark as a table and a plot."""

import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

Record = dict[str, Any]
COLOURS = {"plain": "#999999", "tuned": "#9ecae1", "ray": "#6baed6", "raced": "#2171b5"}
PEER = "#fdae6b"
LABELS = {"tuned": "evoray, one process,", "ray": "evoray, all rows,", "raced": "evoray, racing,"}
FORMS = {"startup": ".0f", "memory": ".1f", "share": ".0%", "error": ".1g", "agreement": ".1%"}
STAND_INS = "Random weights and words of the real shapes, and no real model or data."


def machine() -> dict[str, Any]:
    lines = re.findall(r"(?m)^(?:model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": ", ".join(dict.fromkeys(lines)) or platform.machine(),
        "cores": len(psutil.Process().cpu_affinity()),
        "ram": round(psutil.virtual_memory().total / 2**30),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("evoray", "torch", "transformers", "ray")},
    }


def column(entry: Record, way: str, key: str) -> NDArray[np.float64]:
    return np.array([each[way].get(key) for each in entry["rounds"]], dtype=float)


def rate(entry: Record, way: str) -> NDArray[np.float64]:
    return column(entry, way, "candidates") / column(entry, way, "seconds")


def spread(ratios: NDArray[np.float64]) -> str:
    return f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"


def table(record: Record) -> str:
    """Medians over the rounds. A ratio is taken within each round, and shown with its range."""
    rates = ", ".join(f"{value / 1e9:,.0f} GFLOP/s in {name}" for name, value in record["matrix rate"].items())
    lines = [STAND_INS] * record["stand-ins"] + [f"{record['machine']}\nMatrices: {rates}."]
    for entry in record["workloads"].values():
        lines += [
            f"\n{entry['title']}: {entry['size']}\n",
            "| Way | Candidates/s | Times plain | Start-up s | Peak GiB | Share of the peak | Error | Agreement |",
            "|---" * 8 + "|",
        ]
        for way in entry["rounds"][0]:
            cells = [way, f"{np.median(rate(entry, way)):.3g}", spread(rate(entry, way) / rate(entry, "plain fp32"))]
            for key, form in FORMS.items():
                value = np.median(column(entry, way, key))
                cells.append("" if np.isnan(value) else format(value, form))
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def plot(record: Record, path: Path) -> None:
    entries = list(record["workloads"].values())
    figure = Figure(figsize=(8, 0.6 + 2.8 * len(entries)), layout="constrained")
    for entry, axes in zip(entries, figure.subplots(len(entries), squeeze=False)[:, 0], strict=True):
        ways = sorted(entry["rounds"][0], key=lambda way: np.median(rate(entry, way)))
        low, middle, high = np.percentile([rate(entry, w) / rate(entry, "plain fp32") for w in ways], [0, 50, 100], 1)
        colours = [COLOURS.get(way.split()[0], PEER) for way in ways]
        labels = [" ".join(LABELS.get(word, word) for word in way.split()) for way in ways]
        axes.bar_label(axes.barh(labels, middle, xerr=[middle - low, high - middle], color=colours), fmt=" %.1f")
        axes.set(title=f"{entry['title']}: {entry['size']}", xmargin=0.1)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    hardware = record["machine"]["gpu"] or f"{record['machine']['cores']} cores"
    figure.supxlabel(f"Times plain sequential, on {hardware}. " + f"\n{STAND_INS}" * record["stand-ins"], size=10)
    figure.savefig(path, dpi=150)
