"""A delivery route as a genome: the list of the stops' names, in the order of the visits."""

import csv
import math
from pathlib import Path
from typing import ClassVar

from numpy.random import Generator

DEPOT = (0.0, 0.0)
with Path(__file__).with_name("stops.csv").open(encoding="utf-8") as file:
    STOPS = {row["stop"]: row for row in csv.DictReader(file)}


class Route:
    """The problem. The driver wants a short round trip, and the customers want their parcels early."""

    objectives: ClassVar = {"distance": "min", "wait": "min"}

    def score(self, genome: list[str]) -> dict[str, float]:
        """`wait` is how far the van has driven when the average parcel arrives."""
        here, driven, waited, parcels = DEPOT, 0.0, 0.0, 0
        for stop in (STOPS[name] for name in genome):
            there = (float(stop["x"]), float(stop["y"]))
            here, driven = there, driven + math.dist(here, there)
            waited += driven * int(stop["parcels"])
            parcels += int(stop["parcels"])
        # Without rounding, a route could beat its own reverse by an error in the last digit of the sum.
        return {"distance": round(driven + math.dist(here, DEPOT), 2), "wait": round(waited / parcels, 2)}


def shuffled(rng: Generator) -> list[str]:
    """An operator with no parent makes the first population."""
    return rng.permutation(list(STOPS)).tolist()


def reverse_stretch(parent: list[str], rng: Generator) -> list[str]:
    """Mutation: drive one stretch of the route backwards."""
    start, end = sorted(rng.choice(len(parent) + 1, size=2, replace=False))
    return parent[:start] + parent[start:end][::-1] + parent[end:]


def splice(first: list[str], second: list[str], rng: Generator) -> list[str]:
    """Crossover: begin as the first parent does, and visit the other stops in the order of the second."""
    opening = first[: rng.integers(1, len(first))]
    return opening + [name for name in second if name not in opening]
