"""What each part of a system adds. One run scores a fixed list of systems in place of a search."""

from pathlib import Path
from unittest.mock import patch

from real import settings_of

import evoray
from evoray.evaluators.system.genome import changed
from evoray.methods.auto.archive import AutoArchive
from evoray.methods.auto.evolution import AutoEvolution
from evoray.methods.auto.strategy import Systemic
from evoray.search.candidates import GIVEN
from evoray.search.operators import Proposal

LAST_LAYER = 8
SYSTEMS = {
    GIVEN: {},
    "retrieval": {"retrieved": 4},
    "student": {"student": "frozen", "share": 0},
    "tuned student": {"student": "tuned", "share": 0},
    "blend": {"student": "frozen"},
    "readout": {"readout": LAST_LAYER},
    "readout, empty prompt": {"readout": LAST_LAYER, "definition": ""},
    "readout, retrieval": {"readout": LAST_LAYER, "retrieved": 4},
    "readout, student": {"readout": LAST_LAYER, "student": "frozen"},
    "readout, student, a fifth asked": {"readout": LAST_LAYER, "student": "frozen", "share": 0.2},
    "readout, tuned student": {"readout": LAST_LAYER, "student": "tuned"},
    "readout, student, retrieval": {"readout": LAST_LAYER, "student": "frozen", "retrieved": 4},
}
FOR_MANY_LABELS = {"shortlist": {"shortlist": 5}, "blend, shortlist": {"student": "frozen", "shortlist": 5}}


def parts(data: Path, name: str, seed: int, scratch: Path) -> dict[str, float]:
    systems = SYSTEMS | (FOR_MANY_LABELS if name == "clinc150" else {})

    def founders(evolution: AutoEvolution) -> list[Proposal]:
        return [Proposal.of(changed(evolution.spec.starts()[0], **own), title) for title, own in systems.items()]

    async def unscreened(strategy: Systemic, parents: list, children: list) -> list:
        return children

    def report_all(archive: AutoArchive, children: list, generation: object) -> None:
        admit(archive, children, generation)
        archive.baselines |= {each.operator: each for each in children}

    admit, settings = AutoArchive.admit, settings_of(data, name, seed) | {"generations": 0, "data.limit.validation": 8}
    with (
        patch.object(AutoEvolution, "_founders", founders),
        patch.object(Systemic, "screen", unscreened),
        patch.object(AutoArchive, "admit", report_all),
    ):
        result = evoray.run("auto", settings, out=scratch / "run")
    evoray.show(result)
    return {title.replace(GIVEN, "start"): member.test["accuracy"] for title, member in result.baselines.items()}
