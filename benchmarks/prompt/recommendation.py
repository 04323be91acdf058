"""How often a search recommends a worse prompt, and how often it finds a better one. The model is simulated.

    python benchmarks/prompt/recommendation.py --seeds 100

Whole runs go through evoray with a simulated endpoint in place of the network, so each prompt's true accuracy is known.
In the hardest case, each run is then resumed five times.
The start's is 0.70. Half of a row's chance is its own difficulty and half is luck that differs with the prompt.
"""

import argparse
import csv
import re
from collections import Counter
from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import evoray
from evoray.backends.chat import Reply, Request
from evoray.backends.client import Client
from evoray.operators.text.brief import OPENING

START, TRUE_START = "Sort the case into its class.", 0.70
LABELS = ("north", "east", "south", "west")
GENERATIONS, MORE_GENERATIONS = 5, 2
CASE = re.compile(r"Case (\d+)\.")


def chance(*values: object) -> float:
    return int.from_bytes(blake2b(repr(values).encode(), digest_size=4).digest()) / 2**32


def words_of(prompt: str) -> str:
    """What tells one prompt from another: its text and examples, without the row that it asks about."""
    asked = [match for match in CASE.finditer(prompt) if not prompt.startswith("\nLabel: ", match.end())]
    return prompt[: asked[0].start()] + prompt[asked[0].end() :] if asked else prompt.replace("{text}", "")


def slightly_worse(words: str) -> float:
    """The hardest case for the rule: every other prompt is worse by just over a point."""
    return TRUE_START - 0.0125


def anything_worse(words: str) -> float:
    return TRUE_START - 0.1 * chance(words)


def one_is_better(words: str) -> float:
    """One in ten of the operator's texts has the word that is worth 15 points."""
    return TRUE_START + 0.15 if "compass" in words else anything_worse(words)


WORLDS = {
    "all 1.25 points worse": (slightly_worse, 200, 5),
    "all 0 to 10 points worse": (anything_worse, 200, 0),
    "one word is worth 15 points": (one_is_better, 1200, 0),
}


def accuracy(world: Callable[[str], float], prompt: str) -> float:
    words = words_of(prompt)
    return TRUE_START if words == f"{START}\n\nText: \nLabel:" else world(words)


def simulated(world: Callable[[str], float], seed: int) -> Callable[..., object]:
    async def send(client: Client, request: Request) -> Reply:
        prompt, luck = request.turns[-1], chance(seed, request.turns, request.seed)
        if len(request.turns) > 1 or OPENING in prompt:
            text = f"Sort the case {'by the compass ' * (luck < 0.1)}in way {int(luck * 1e6)}."
        else:
            [case] = (int(m[1]) for m in CASE.finditer(prompt) if not prompt.startswith("\nLabel: ", m.end()))
            draw = chance(seed, case) if chance(luck) < 0.5 else luck
            text = LABELS[(case + (draw >= accuracy(world, prompt))) % 4]
        return Reply(text, input_tokens=len(prompt.split()), output_tokens=len(text.split()))

    return send


def search(method: str, world: Callable[[str], float], rows: int, seed: int, resumes: int) -> list[tuple[float, float]]:
    """The true lead of the recommended prompt and of the best on validation, after the run and after each resume."""

    async def listed(client: Client) -> list[str]:
        return ["simulated"]

    settings = {"method": method, "objectives": ["accuracy", "length" if method == "instoptima" else "cost"]}
    settings |= {"seed": seed, "population": 12, "generations": GENERATIONS, "instructions": START}
    settings |= {"model": {"name": "simulated", "base_url": "http://127.0.0.1:1/v1"}}
    endpoint = patch.multiple(Client, send=simulated(world, seed), models=listed)
    with TemporaryDirectory() as scratch, endpoint, patch("evoray.engine.lifecycle.write_report"):
        with (table := Path(scratch, "cases.csv")).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *((f"Case {n}.", LABELS[n % 4]) for n in range(rows))])
        results = [evoray.run(settings, {"data.path": table}, out=Path(scratch, "run"), quiet=True)]
        for _ in range(resumes):
            more = {"generations": results[-1].generations + MORE_GENERATIONS}
            results.append(evoray.resume(Path(scratch, "run"), more, quiet=True))

    def lead(member: evoray.Member) -> float:
        return accuracy(world, member.template.content) - TRUE_START

    return [(lead(each.best), lead(each.front[0])) for each in results]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--methods", nargs="+", default=["prompt", "instoptima"])
    parser.add_argument("--worlds", nargs="+", type=int, default=range(len(WORLDS)), help="by their places, from 0")
    arguments = parser.parse_args()
    print("| Method | Other prompts | Rows | Recommended: worse, better | Ever worse | Best on validation: the same |")
    for method in arguments.methods:
        for title, (world, rows, resumes) in (list(WORLDS.items())[place] for place in arguments.worlds):
            counts, ever_worse = Counter[tuple[int, bool]](), 0
            for seed in range(arguments.seeds):
                looks = search(method, world, rows, seed, resumes)
                counts.update((who, gap > 0) for who, gap in enumerate(looks[0]) if abs(gap) > 0.01)
                ever_worse += any(recommended < -0.01 for recommended, _ in looks)
            recommended, best = (f"{counts[who, False]}, {counts[who, True]}" for who in (0, 1))
            ever = ever_worse if resumes else "-"
            print(f"| `{method}` | {title} | {rows:,} | {recommended} | {ever} | {best} |", flush=True)
