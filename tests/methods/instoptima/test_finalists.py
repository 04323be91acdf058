"""With `finetune=finalists`, fine-tuned copies pick the challenger. A stand-in takes the place of the training."""

from contextlib import nullcontext
from types import SimpleNamespace

import evoray
from evoray.backends.chat import Reply
from evoray.engine import Services
from evoray.methods.instoptima.hosting import InstOptimaModels, Tuned
from tests.support import SMALL_SEARCH, TEAMS

STARTS = {"A long instruction that suits the base model.": (0.9, 0.3), "Learn it.": (0.5, 1.0)}
"""The share of right answers before and after fine-tuning."""


def test_the_instruction_that_is_best_after_training_is_recommended(tmp_path, monkeypatch):
    async def call_of_size(size, method, *arguments):
        is_tuned = method is InstOptimaModels.answer_tuned
        instruction, rows = arguments[:2] if is_tuned else arguments[1:3]
        right = STARTS[instruction.definition][is_tuned] * len(rows)
        teams = (TEAMS[TEAMS.index(row["team"]) - (place >= right)] for place, row in enumerate(rows))
        replies = [Reply(team, input_tokens=9) for team in teams]
        return Tuned(replies) if is_tuned else replies

    actors = SimpleNamespace(call_of_size=call_of_size, ask=lambda method: {})
    monkeypatch.setattr("evoray.engine.run.services", lambda *_: nullcontext(Services({"operator": None}, actors)))
    settings = {"instructions": list(STARTS), "population": 2, "generations": 0, "objectives": ["accuracy", "length"]}
    result = evoray.run(SMALL_SEARCH, settings | {"finetune": "finalists"}, out=tmp_path, quiet=True)
    assert (
        result.best.text == "Learn it." and result.best.validation["accuracy"] < result.baseline.validation["accuracy"]
    )
    assert result.best.test["accuracy"] == 1 and result.confirmation[0].passed
