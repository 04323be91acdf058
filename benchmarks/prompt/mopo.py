"""MOPO's gain over its best start, on texts that had no part in the search. Started again, it continues.

    python benchmarks/prompt/mopo.py DATA OUT

DATA has the folders isear, tec and affective_text, from which the three classifiers are trained.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import evoray

SETS = ("isear", "tec", "affective_text")
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZE = {"population": 4, "offspring": 18, "generations": 5, "final_texts": 20, "model.max_tokens": 24}


def gain(result: evoray.Result) -> list[float]:
    """The best on validation less the start, on test: in the mean, with its standard error, and in the masked score."""
    best, start = result.front[0], result.baseline
    errors = (np.subtract(*reversed(each.intervals["mean"])) / (2 * ndtri(0.975)) for each in (best, start))
    return [best.test["mean"] - start.test["mean"], np.hypot(*errors), best.test["masked"] - start.test["masked"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments, gains = parser.parse_args(), []
    classifiers = {name: {"data": {"path": arguments.data / name, "limit": {"train": 1900}}} for name in SETS}
    settings = SIZE | {"classifiers": classifiers, "model.name": SMALL}
    for seed in arguments.seeds:
        folder = arguments.out / f"mopo-{seed}"
        result = evoray.resume(folder) if folder.exists() else evoray.run("mopo", settings | {"seed": seed}, out=folder)
        gains.append(gain(result))
        for name, member in {"start": result.baseline, "best": result.front[0]}.items():
            print(f"{seed} {name}: {member.test['mean']:.3f}, masked {member.test['masked']:.3f}: {member.text!r}")
        print(f"Seed {seed} recommends {result.recommended}, after {result.usage.calls:,} calls.", flush=True)
    means, errors, masked = np.transpose(gains)
    half = ndtri(0.975) * np.linalg.norm(errors) / len(errors)
    low, high = means.mean() - half, means.mean() + half
    print(f"Gain: {means.mean():+.3f} (95% interval {low:+.3f} to {high:+.3f}), by seed {means.round(3)}.")
    print(f"Masked: {masked.mean():+.3f}, by seed {masked.round(3)}.")
