"""What the generations show: progress, the operators' records, and each candidate beside its parent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import moocore
import numpy as np

from evoray.data.dataset import Sets
from evoray.report.changes import word_changes
from evoray.report.view import View
from evoray.search import pareto
from evoray.search.candidates import Candidate, Generation, Objective
from evoray.storage.result import Result

MOST_SHOWN = 3000
"""Candidates in the plots, besides those that the result names and their ancestors."""
MARGIN = 0.1
"""The reference point lies this fraction of each objective's range beyond its worst value."""


def scored(generation: Generation) -> list[Candidate]:
    return [child for child in generation.children if child.score.values]


def hypervolumes(past: Sequence[Generation], objectives: Sequence[Objective]) -> list[float]:
    """The hypervolume after each generation, as a fraction of the box from the best values to the reference point."""
    costs = [pareto.costs_of(scored(each), objectives) for each in past]
    everything = np.concatenate(costs)
    low, span = everything.min(axis=0), np.ptp(everything, axis=0)
    front, volumes = everything[:0], []
    for new in costs:
        front = np.concatenate([front, (new - low) / np.where(span, span, 1) / (1 + MARGIN)])
        front = front[pareto.ranks(front) == 0]
        volumes.append(float(moocore.hypervolume(front, ref=1.0)))
    return volumes


def operators(past: Sequence[Generation], result: Result) -> list[tuple[str, int, int, int]]:
    """For each operator, count its children, those that entered the population, and those on the final front."""
    children = Counter(child.operator for each in past[1:] for child in each.children)
    survivors = Counter(m.operator for each in past[1:] for m in each.population if m.generation == each.number)
    front = Counter(member.operator for member in result.front if member.generation)
    rows = ((name, count, survivors[name], front[name]) for name, count in children.items())
    return sorted(rows, key=lambda row: (-row[2], -row[1]))


def shown(past: Sequence[Generation], result: Result) -> list[Candidate]:
    """The candidates to plot: the reported ones with their ancestors, and an even sample of the rest."""
    by_id, nearest = dict[str, Candidate](), dict[str, str]()
    for child in (child for each in past for child in each.children):
        # A parent with only a predicted score cannot be plotted, so its nearest scored ancestor replaces it.
        parents = tuple(nearest.get(name, name) for name in child.parents)
        if child.score.values:
            by_id[child.id] = replace(child, parents=parents)
        elif parents:
            nearest[child.id] = parents[0]
    kept, waiting = set[str](), [member.id for member in (*result.front, result.baseline) if member]
    while waiting:
        if (name := waiting.pop()) in by_id and name not in kept:
            kept.add(name)
            waiting += by_id[name].parents[:1]
    kept.update(list(by_id)[:: 1 + len(by_id) // MOST_SHOWN])
    return [candidate for name, candidate in by_id.items() if name in kept]


def described(candidates: Sequence[Candidate], view: View, sets: Sets) -> dict[str, Any]:
    """What the page's script shows of each candidate, by its id."""
    texts = {each.id: view.genome_text(each.genome, sets) for each in candidates}
    return {
        each.id: {
            "generation": each.generation,
            "operator": each.operator,
            "parents": each.parents,
            "reason": each.reason,
            "values": [[view.unit(name).title, view.unit(name).show(each.score.values[name])] for name in view.names],
            "text": texts[each.id],
            "changes": word_changes(texts[each.parents[0]], texts[each.id])
            if {*each.parents[:1]} & texts.keys()
            else [],
        }
        for each in candidates
    }
