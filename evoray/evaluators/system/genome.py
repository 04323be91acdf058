"""A system's genome: the parts of a prompt, and those that say which stages surround it.

`student` is `frozen` or `tuned`, and `cheap_model` names a model that answers first. Either passes the `share` of rows
that it is least sure of to the prompt's model. `readout` is the layer of that model whose state gives the answer.
"""

from evoray.prompts.genome import STAGES
from evoray.search.candidates import Genome


def query_of(genome: Genome) -> Genome:
    """The parts that decide what the model is sent. Systems with the same query share its calls."""
    return {name: part for name, part in genome.items() if name not in STAGES}


def share_of(genome: Genome) -> float:
    return genome.get("share", 1)


def changed(genome: Genome, **parts: object) -> Genome:
    """The genome with these parts, and without those that are None. A share of 1 needs no part."""
    new = {name: part for name, part in {**genome, **parts}.items() if part is not None}
    return {name: part for name, part in new.items() if (name, part) != ("share", 1)}


def source_of(genome: Genome) -> Genome:
    """The parts that decide the work of the last stage's model: its query, and any readout."""
    return changed(query_of(genome), readout=genome.get("readout"))


def sources_of(genome: Genome) -> list[Genome]:
    """The sources of all stages that ask a model."""
    cheap = [changed(query_of(genome), task_model=genome["cheap_model"])] if "cheap_model" in genome else []
    return [*cheap, source_of(genome)] if share_of(genome) else cheap
