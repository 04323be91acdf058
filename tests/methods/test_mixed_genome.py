"""A search whose genome has a prompt and a LoRA adapter, made only of existing operators and an existing evaluator."""

from dataclasses import replace
from functools import partial

import pytest
import transformers

import evoray
from evoray.data.roles import with_confirmation
from evoray.engine import Archive, Evolution
from evoray.evaluators.language_model import task
from evoray.evaluators.language_model.evaluator import LanguageModelEvaluator
from evoray.methods.adapter import definition as adapter
from evoray.operators.text.editing import Editor
from evoray.operators.weights.plans import crossover
from evoray.report.view import View
from evoray.runtime.cluster import connected
from evoray.search.adaptive import Adaptive
from evoray.search.operators import Operator, Proposal
from evoray.storage.folder import read_journal
from evoray.weights.problem import Plan, key_of
from tests.support import T5, outcome
from tests.weights.support import saved, tiny_generator

START = {"definition": "Read the ticket. Think of the teams. Name the right one.", "examples": []}


class PromptAndAdapter(Evolution):
    def __init__(self, context, archive, services):
        super().__init__(context, LanguageModelEvaluator(context, services))
        self.archive = archive

    def strategy(self):
        spec, data = self.context.spec, self.context.data
        editor, [blank] = Editor(data, data.splits["lessons"], 2, []), self.evaluator.founders.checkpoints
        steps = partial(crossover, rate=1.0, round=1)
        operators = [
            Operator(
                "cut", lambda parent, rng: editor.cut(parent.genome, rng), 1, lambda p: editor.sentences(p.genome)
            ),
            Operator("more examples", lambda parent, rng: editor.add_examples(parent.genome, rng)),
            Operator("steps", lambda parent, rng: steps(parent, parent, rng), weight=2),
        ]
        founder = Proposal.of(START | Plan([blank.key], 0, [blank.group]).genome())
        return Adaptive([founder], operators, self.archive.objectives, spec.population, self.archive.state)

    async def before_commit(self, generation):
        for each in generation.children:
            await self.evaluator.save(each.genome)

    async def before_generation(self, number, forecast):
        self.evaluator.saved |= {key_of(each.genome) for each in self.archive.candidates.values()}


def read_data(spec, progress):
    return {name: with_confirmation(data, 1 / 2) for name, data in task.read_data(spec, progress).items()}


MIXED = replace(
    adapter.DEFINITION,
    evolution=PromptAndAdapter,
    archive=lambda context: Archive(context, "accuracy"),
    view=View,
    read_data=read_data,
)


@pytest.mark.long
def test_a_prompt_and_weights_evolve_as_parts_of_one_genome(tmp_path, monkeypatch):
    monkeypatch.setattr(adapter, "DEFINITION", MIXED)
    name = saved(tiny_generator("t5"), tmp_path / "model", transformers.AutoTokenizer.from_pretrained(T5))
    spec = {"data.path": "recipe:tickets", "data.limit": {"validation": 16, "test": 16}, "model.name": name}
    spec |= {"objectives": ["accuracy", "tokens"], "population": 6, "generations": 3, "precision": "fp32", "actors": 1}
    spec |= {"adam_steps": 8, "training": {"batch_size": 8, "learning_rate": 0.02}}
    with connected(None):
        result = evoray.run("adapter", spec, out=tmp_path / "run")
        evoray.run("adapter", spec | {"generations": 1}, out=tmp_path / "resumed")
        assert outcome(evoray.resume(tmp_path / "resumed", {"generations": 3})) == outcome(result)

    start, *children = (each for past in read_journal(tmp_path / "run").generations() for each in past.children)
    by_id = {each.id: each for each in (start, *children)}
    for child in children:
        parent = by_id[child.parents[0]]
        [changed] = [part for part in child.genome if child.genome[part] != parent.genome[part]]
        assert changed == {"cut": "definition", "more examples": "examples", "steps": "weights"}[child.operator]
        assert child.score.values["loss"] != parent.score.values["loss"]
    genomes = [each.genome for each in children]
    assert any(each["weights"] != start.genome["weights"] and each | START != each for each in genomes)
    assert result.status == "finished" and result.confirmation is not None and all(each.test for each in result.front)
