"""The `prompt` recipe beside `instoptima`, GEPA and CAPO. Started again, it continues.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install -r benchmarks/prompt/requirements.txt
    python benchmarks/prompt/peers.py DATA OUT --python /tmp/peers/bin/python

DATA has a folder for each data set, with the columns text and label.
"""

import json
import math
import subprocess
from collections.abc import Generator
from itertools import product
from pathlib import Path

import bench
import moocore
import numpy as np
from scorer import Models, Scorer

from evoray.data.splits import read_dataset
from evoray.prompts.instruction import Instruction
from evoray.prompts.task import written_start
from evoray.search.interfaces import digest
from evoray.spec.common import Data
from evoray.storage.journal import Journal

LIMIT = {"train": 1000, "validation": 100, "test": 200}
METHODS = ("prompt", "instoptima", "gepa", "capo")
INSTOPTIMA = {"finetune": "none", "objectives": ["accuracy", "length"], "population": 5}

Peer = Generator[list[tuple[str, int]], list[str], None]


def candidates_of(recipe: str, settings: dict, folder: Path) -> tuple[list[Instruction], int]:
    """The candidates and the calls of its search. The `prompt` recipe gets only its front, the recommended first."""
    result = bench.run(recipe, settings | {"data.limit": LIMIT | {"test": 2}}, folder)
    born = [each for past in Journal(folder / "journal.sqlite").generations() for each in past.children]
    genomes = {each.id: Instruction.of(each.genome) for each in born if each.score.values}
    names = [each.id for each in (result.best, *result.front)] if recipe == "prompt" else genomes
    tested = 2 * len({member.id for member in (*result.front, result.baseline)})
    print(f"{folder.name}: {result.usage.rows_scored - tested} calls in the search", flush=True)
    return [genomes[name] for name in names], result.usage.rows_scored - tested


def peer(python: Path, task: dict, scorer: Scorer, calls: int, evaluated: list[Instruction], log: Path) -> Peer:
    """Yields the peer's requests to the operator, so that those of all runs can share a batch."""
    command, pipe = [python, Path(__file__).with_name("peer.py")], subprocess.PIPE
    with log.open("w") as errors, subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True) as run:
        reply, asked = task, 0
        while calls > 0:
            print(json.dumps(reply), file=run.stdin, flush=True)
            if not (line := run.stdout.readline()):
                raise RuntimeError(f"The peer ended with {calls} calls left. See {log}.")
            request = json.loads(line)
            if prompts := request.get("operator"):
                reply = yield [(text, int(digest(log.name, asked + n)[:7], 16)) for n, text in enumerate(prompts)]
                asked += len(prompts)
            else:
                reply, calls = scorer.labels(request["task"]), calls - len(request["task"])
                evaluated += dict.fromkeys(
                    Instruction(p) for p, _ in request["task"] if Instruction(p) not in evaluated
                )
        run.kill()


def side_by_side(peers: list[Peer], models: Models) -> None:
    waiting = {each: asked for each in peers if (asked := next(each, None))}
    while waiting:
        written = iter(models.write([pair for asked in waiting.values() for pair in asked]))
        for each, asked in list(waiting.items()):
            try:
                waiting[each] = each.send([next(written) for _ in asked])
            except StopIteration:
                del waiting[each]


def contenders(candidates: list[Instruction], scorer: Scorer) -> list[Instruction]:
    """All but those that fall two standard errors behind a shorter one, on the validation rows so far."""
    best, *others = sorted(candidates, key=scorer.prompter.size)
    kept, rows = [best], scorer.data.splits["validation"]
    for each in others:
        leads = (scorer.hits(each, rows[:end]) - scorer.hits(best, rows[:end]) for end in range(30, len(rows), 30))
        if all(gaps.mean() + 2 * gaps.std() / len(gaps) ** 0.5 >= 0 for gaps in leads):
            kept.append(each)
            best = max(best, each, key=lambda one: scorer.hits(one, rows).sum())
    return kept


def measured(candidates: list[Instruction], scorer: Scorer) -> list[float]:
    """The test accuracy and tokens of the best on validation, and the test hypervolume of the front on validation."""
    candidates = contenders(candidates, scorer)
    points = [scorer.point(each, "validation") for each in candidates]
    kept = np.flatnonzero(moocore.is_nondominated(points, maximise=[True, False]))
    tests = [scorer.point(candidates[row], "test") for row in sorted(kept, key=lambda row: -points[row][0])]
    return [*tests[0], bench.hypervolume(tests)]


if __name__ == "__main__":
    parser = bench.parser(__doc__, ["isear", "trec", "agnews"])
    parser.add_argument("--python", type=Path, required=True)
    parser.add_argument("--calls", type=int, default=1000)
    arguments = parser.parse_args()
    out, cases = arguments.out, list(product(arguments.sets, arguments.seeds))
    found, calls = {}, {}
    for name, seed in cases:
        settings = {"data.path": arguments.data / name, "seed": seed}
        ours = settings | {"population": 6, "generations": 100, "budget.calls": arguments.calls}
        found["prompt", name, seed], calls[name, seed] = candidates_of("prompt", ours, out / f"prompt-{name}-{seed}")
        generations = math.ceil(calls[name, seed] / LIMIT["validation"] / INSTOPTIMA["population"]) - 1
        theirs = settings | INSTOPTIMA | {"generations": generations}
        found["instoptima", name, seed], _ = candidates_of("instoptima", theirs, out / f"instoptima-{name}-{seed}")
    models, scorers, peers = Models(out), {}, []
    for name, seed in cases:
        data = read_dataset(Data(path=str(arguments.data / name), limit=LIMIT), seed)
        scorer = scorers[name, seed] = Scorer(models, data)
        task = {"seed": seed, "start": written_start(data, "label", "labels"), "labels": data.labels}
        task |= {split: data.splits[split] for split in ("train", "validation")}
        for method in METHODS[2:]:
            evaluated, log = found.setdefault((method, name, seed), []), out / f"{method}-{name}-{seed}.log"
            peers.append(peer(arguments.python, task | {"method": method}, scorer, calls[name, seed], evaluated, log))
    side_by_side(peers, models)
    for name, seed in cases:
        found["start", name, seed] = [Instruction(written_start(scorers[name, seed].data, "label", "labels"))]
        found["recommended", name, seed] = found["prompt", name, seed][:1]
    print("| Set | Method | Test accuracy | Tokens a row | Test hypervolume | Accuracy by seed |")
    for name, method in product(arguments.sets, ("start", "recommended", *METHODS)):
        rows = np.array([measured(found[method, name, seed], scorers[name, seed]) for seed in arguments.seeds])
        accuracy, tokens, volume = rows.mean(axis=0)
        print(
            f"| {name} | {method} | {accuracy:.3f} | {tokens:.0f} | {volume:.3f} | {rows[:, 0].round(3)} |", flush=True
        )
    print(
        f"The peers had the calls of `prompt`. {np.mean(models.cut_off):.0%} of their operator's replies were cut off."
    )
