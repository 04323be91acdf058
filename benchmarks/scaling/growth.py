"""The driver's time a generation as the population grows, and the time of a score as the rows grow.

    python benchmarks/scaling/growth.py DATA/sst2

The driver's individuals are simulated: random points with three objectives, which cost nothing to score.
"""

import argparse
import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from numpy.random import Generator

from evoray.data.splits import read_dataset
from evoray.engine.specs import read_spec
from evoray.report.progress import Progress
from evoray.search.adaptive import Adaptive
from evoray.search.candidates import Generation, Genome, Objective, Score
from evoray.search.loop import Search
from evoray.search.operators import Operator, Proposal
from evoray.spec.common import ONLY_SET
from evoray.storage.journal import Journal

OBJECTIVES = [Objective(name, maximize=True) for name in "abc"]
GENERATIONS = 5


class Free:
    async def score(self, genome: Genome) -> Score:
        return Score(genome)


async def point(*arguments: Generator) -> Genome:
    return dict(zip("abc", arguments[-1].random(3).tolist(), strict=True))


def least(work: Callable[[], object]) -> float:
    """The seconds of the fastest of three."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def driver_seconds(size: int, folder: str) -> tuple[float, float]:
    """To sort and crowd parents and children, and for a whole generation with its mating and its record."""
    method = Adaptive([Proposal("", (), point)] * size, [Operator("", point, 2)], OBJECTIVES, size)
    journal, past, times = Journal(Path(folder, f"{size}.sqlite")), [], []

    async def record(generation: Generation) -> None:
        journal.commit(generation)
        past.append(generation)
        times.append(time.perf_counter())

    asyncio.run(Search(Free().score, method, 0, Progress(quiet=True)).evolve([], GENERATIONS, record))
    sorting = least(lambda: method.select(past[-2].population, past[-1].children, None))
    return sorting, (times[-1] - times[0]) / GENERATIONS


def scoring_seconds(path: Path, rows: int) -> tuple[float, float]:
    """For an instruction with Flan-T5-small, and for an EGA child."""
    from evoray.evaluators.prompt.hosting import TaskModels
    from evoray.prompts.instruction import Instruction
    from evoray.prompts.task import written_start
    from evoray.weights import genome, models, network
    from evoray.weights.rows import encode

    spec = read_spec("prompt", {"data.path": path, "data.limit.train": rows, "scoring": "labels"})
    data = read_dataset(spec.data, 0)
    hosted, model = TaskModels(spec, data), models.load(None, data.labels)
    tokens = encode({ONLY_SET: data}, models.read_tokenizer(None, "The vocabulary"), data.labels)
    child = network.Network(model, genome.choose(model, ["all"]), tokens, "auto")
    start = Instruction(written_start(data, "label", "labels"))
    return least(lambda: hosted.answer("model", start, data.splits["train"], 1, {})), least(
        lambda: child.predict((ONLY_SET, "train"))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    print("| Individuals | Sorting and crowding, s | A whole generation, s |")
    with TemporaryDirectory() as scratch:
        for population in (100, 1000, 10_000):
            print("| {:,} | {:.4f} | {:.4f} |".format(population, *driver_seconds(population, scratch)), flush=True)
    print("| Rows | An instruction, s | An EGA child, s |")
    for count in (100, 1000):
        print("| {:,} | {:.2f} | {:.3f} |".format(count, *scoring_seconds(arguments.data, count)), flush=True)
