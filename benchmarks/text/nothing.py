"""How often the start stays where there is nothing better to find: with a noisy function, and with biased judges.

python benchmarks/text/nothing.py --seeds 100
"""

import argparse
import random
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import simulated

import evoray
from evoray.operators.text.brief import OPENING
from evoray.runtime.cluster import connected

NOISES = {
    "normal noise": lambda text: random.gauss(0, 1),
    "a timing with outliers": lambda text: -random.lognormvariate(0, 1),
}
JUDGES = {
    "the first": lambda a, b, rng: True,
    "the longer": lambda a, b, rng: len(a) > len(b),
    "the longer, 4 times in 5": lambda a, b, rng: (len(a) > len(b)) == (rng.random() < 0.8),
    "either, by chance": lambda a, b, rng: rng.random() < 0.5,
}


def with_noise(name: str, seed: int, folder: Path) -> evoray.Result:
    with simulated.served(simulated.operator("endless", random.Random(seed))) as url:
        settings = {"operator": {"name": "scripted", "base_url": url}, "generations": 5, "actors": 1, "seed": seed}
        return evoray.optimize(simulated.START, NOISES[name], settings=settings, out=folder, quiet=True)


def with_a_judge(name: str, seed: int, folder: Path) -> evoray.Result:
    """Each rule that the operator adds changes the replies, and makes most of them longer."""

    def answer(prompt: str) -> str:
        rng = random.Random(f"{seed} {prompt}")
        if replies := re.findall(r"(?s)<reply_[ab]>\n(.*?)\n</reply", prompt):
            return f"Better: {'A' if JUDGES[name](*replies, rng) else 'B'}"
        if OPENING in prompt:
            return f"<add>Mind point {fresh.randrange(10**6)}.</add>"
        return " ".join(f"w{rng.randrange(100)}" for _ in range(rng.randint(5, 15) + 5 * prompt.count("Mind point")))

    fresh = random.Random(seed)
    (rows := folder / "rows.csv").write_text("\n".join(["ticket", *(f"Order {n} is late" for n in range(200))]))
    with simulated.served(answer) as url:
        spec = {"data.path": rows, "data.target": "none", "rubrics.kind": "The reply is kind.", "seed": seed}
        spec |= {"model": {"name": "scripted", "base_url": url}, "data.limit": {"validation": 12, "test": 2}}
        return evoray.run("prompt", spec | {"population": 3, "generations": 2}, out=folder, quiet=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(parser.parse_args().seeds)
    print("| Scores | A challenger led | The start stayed |")
    with connected(None):
        for run, name in [*((with_noise, each) for each in NOISES), *((with_a_judge, each) for each in JUDGES)]:
            results = []
            for seed in seeds:
                with TemporaryDirectory() as folder:
                    results.append(run(name, seed, Path(folder)))
            stayed = sum(each.recommended == each.baseline.id for each in results)
            print(f"| {name} | {sum(bool(each.confirmation) for each in results)} | {stayed} |", flush=True)
