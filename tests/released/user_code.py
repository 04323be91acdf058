"""The user's own code that the released run folders name. It has to keep this module's name."""

from typing import ClassVar


class Bits:
    objectives: ClassVar = {"ones": "max", "first": "min"}

    def score(self, bits):
        return {"ones": sum(bits), "first": sum(bits[:4])}

    test = score


def draw(rng):
    return rng.integers(2, size=16)


def flip(bits, rng):
    bits[rng.integers(len(bits))] ^= 1
    return bits


def sunny(text, condition):
    return min(1, text.count("sun") / 4)
