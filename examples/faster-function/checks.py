"""The evaluator: is a version of solve.py right, and how fast is it?"""

import random
import time
from collections import Counter


def expected(numbers: list[int], target: int) -> int:
    counts = Counter(numbers)
    return sum(counts[target - each] - (2 * each == target) for each in numbers) // 2


def score(program: str) -> dict:
    """The long list is new each time, so a candidate cannot remember its answer."""
    exec(program, names := {})
    cases = [([], 0), ([3, 3, 3], 6), ([1, 5, 7, -1, 5], 6), (random.choices(range(-500, 500), k=2000), 8)]
    for numbers, target in cases:
        began = time.perf_counter()
        answer = names["count_pairs"](list(numbers), target)
        seconds = time.perf_counter() - began
        if answer != (right := expected(numbers, target)):
            feedback = f"For {numbers[:8]} and {target} it returned {answer}, and should return {right}."
            return {"correct": 0, "seconds": seconds, "feedback": feedback}
    return {"correct": 1, "seconds": seconds}
