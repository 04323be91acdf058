"""A genome of bits, whose actors start at once because they load no model."""

import os
import signal
import time
from itertools import pairwise
from pathlib import Path
from typing import ClassVar


class Bits:
    objectives: ClassVar = {"ones": "max", "turns": "max"}

    def score(self, bits):
        return {"ones": sum(bits), "turns": sum(a != b for a, b in pairwise(bits))}

    def test(self, bits):
        return self.score(bits)


class Slow(Bits):
    def score(self, bits):
        time.sleep(0.1)
        return super().score(bits)


class Deadly(Bits):
    """A genome that opens with three ones kills its process, and one with four zeros hangs."""

    def score(self, bits):
        if bits[:3] == [1, 1, 1]:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600 * (bits[:4] == [0, 0, 0, 0]))
        return super().score(bits)


class Located(Bits):
    """Leaves a file that tells which GPUs it sees."""

    def __init__(self):
        Path(os.environ["MARKS"], str(os.getpid())).write_text(os.environ["CUDA_VISIBLE_DEVICES"])


def draw(rng):
    return rng.integers(2, size=24)


def flip(bits, rng):
    bits[rng.integers(len(bits))] ^= 1
    return bits


def spec_of(problem="Bits", **overrides):
    names = {"problem": f"tests.toys:{problem}", "variation": ["tests.toys:draw", "tests.toys:flip"]}
    return {"method": "custom", "population": 4, "generations": 2} | names | overrides
