"""The same search with and without racing. Started again, it continues.

    python benchmarks/prompt/racing.py DATA OUT

DATA has a folder for each data set.
"""

from itertools import product

import bench
import numpy as np

LIMIT = {"train": 1000, "validation": 320, "test": 300}
SIZE = {"population": 6, "generations": 8, "examples": 2, "data.limit": LIMIT}

if __name__ == "__main__":
    arguments = bench.parser(__doc__, ["isear", "trec", "sst2"]).parse_args()
    figures: dict[tuple[str, bool], list[list[float]]] = {}
    for seed, name, racing in product(arguments.seeds, arguments.sets, (False, True)):
        settings = SIZE | {"data.path": arguments.data / name, "seed": seed, "racing": racing}
        result = bench.run("prompt", settings, arguments.out / f"{name}-{seed}-{'raced' if racing else 'plain'}")
        tested = len({member.id for member in (*result.front, result.baseline)}) * result.rows["test"]
        volume = bench.hypervolume([(member.test["accuracy"], member.test["tokens"]) for member in result.front])
        row = [result.usage.candidates, result.usage.rows_scored - tested, volume, result.front[0].test["accuracy"]]
        print(f"{name}, seed {seed}, racing {racing}: {np.round(row, 3).tolist()}", flush=True)
        for group in (name, "all"):
            figures.setdefault((group, racing), []).append(row)
    print("| Set | Racing | Candidates | Rows in the search | Test hypervolume | Test accuracy of the best |")
    for group, racing in product((*arguments.sets, "all"), (False, True)):
        candidates, rows, volume, accuracy = np.mean(figures[group, racing], axis=0)
        print(f"| {group} | {racing} | {candidates:.1f} | {rows:,.0f} | {volume:.3f} | {accuracy:.3f} |")
