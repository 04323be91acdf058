"""Instructions, each scored zero-shot on the validation rows."""

import asyncio
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import cycle, islice, product
from pathlib import Path
from unittest.mock import patch

from engines import ENGINES
from plain import Generator
from workload import (
    Host,
    Outcome,
    Setting,
    Work,
    Workload,
    distinct_tokens,
    flops_a_token,
    in_batches,
    timed_run,
)

from evoray.backends.chat import Request
from evoray.backends.gateway import Gateway
from evoray.evaluators.prompt.evaluator import PromptEvaluator
from evoray.evaluators.prompt.grading import Grader
from evoray.evaluators.prompt.task_model import InActors
from evoray.methods.instoptima.hosting import InstOptimaModels, fetch_models
from evoray.models.tokens import Codec
from evoray.prompts.instruction import Instruction
from evoray.search.budget import Budget
from evoray.search.operators import Operator
from evoray.spec.common import ONLY_SET
from evoray.storage.journal import Journal

OPENINGS = (
    "Read the review.",
    "Here is a line about a film.",
    "A critic wrote what follows.",
    "You sort remarks on movies.",
    "Consider the writer's verdict.",
    "Take this sentence as a whole.",
)
QUESTIONS = (
    "Is it positive or negative?",
    "Say whether its tone is negative or positive.",
    "Answer positive if it praises, and else negative.",
    "Which fits better, positive or negative?",
)
GUIDE = (
    "Judge what the writer thinks of the film, and not whether the events in it are happy or sad. Praise for one actor "
    "does not make up for a dismissal of the whole, and a small complaint does not cancel a warm recommendation. Watch "
    "for irony, for denial, and for a turn after words such as but or although, since the last clause often carries "
    "the verdict. Where both are equal, ask whether the writer would send a friend to see it. Reply with one word, "
    "and give no reasons or quotations."
)
"""With an opening and a question, about 120 tokens."""
CHILDREN = 12
"""The default population of `prompt`."""


class Instructions(Workload):
    title, name, guide, count, rows = "Instructions, Flan-T5-small", "google/flan-t5-small", [], 8, 256
    peers = ("torch", "ctranslate2")

    def __init__(self, setting: Setting) -> None:
        count, self.setting = setting.candidates or self.count, setting
        keys = {"data.path": setting.data / "sst2", "data.limit.validation": setting.rows(self.rows)}
        keys |= {"model.name": setting.model(self.name), "finetune": "none", "objectives": ["accuracy", "length"]}
        keys |= {"population": count, "operator.name": setting.model(self.name), "model.cache": False}
        self.spec, sets = setting.resolved("instoptima", keys)
        self.data, self.validation = sets[ONLY_SET], sets[ONLY_SET].splits["validation"]
        self.texts = [" ".join([first, *self.guide, last]) for last, first in product(QUESTIONS, OPENINGS)]
        self.warming, *self.instructions = map(Instruction, islice(cycle(self.texts), 1 + count))
        self.size = f"{count} instructions on {len(self.validation)} rows"

    def prepare(self) -> None:
        fetch_models(self.spec, self.data)

    def ours(self, host: Host) -> Work:
        actors, journal = host.pool(partial(InstOptimaModels, self.spec, self.data)), Journal(Path(":memory:"))
        backend = InActors(self.spec, "model", Gateway(journal, print, Budget({}, journal)), actors, is_metered=False)
        evaluator = PromptEvaluator(self.spec, self.data, backend, Grader(self.spec, self.data, ["accuracy"]))

        async def evaluate(instructions: list[Instruction]) -> Outcome:
            found = await asyncio.gather(*(evaluator.evaluate(each.genome, self.validation) for each in instructions))
            return self._outcome([[each.answer for each in outcomes] for outcomes in found])

        run = asyncio.new_event_loop().run_until_complete
        actors.wait_until_ready()
        self.warm_up = lambda: run(evaluate([self.warming] * len(actors.actors)))
        return lambda: run(evaluate(self.instructions))

    def plain(self, tuned: Outcome) -> Work:
        """It may write as many tokens as the longest label has, and one to end with."""
        write = partial(self._model.write, limit=max(len(self._model.answer(label)) for label in self.data.labels))

        def accuracy(instruction: Instruction) -> list[float]:
            answers = [text for batch in in_batches(self._chats(instruction)) for text in write(batch)]
            return self._accuracy([text.strip(" .").casefold() for text in answers])

        self.warm_up = partial(write, self._chats(self.warming)[:2])
        return lambda: {"scores": list(map(accuracy, self.instructions))}

    def raced(self, stack: ExitStack) -> Work:
        """Generation 1 of the `prompt` recipe, with its race and its calibration. The children's texts are given."""
        texts = iter(self.texts[1:])
        given = Operator("given", lambda parent, rng: {**parent.genome, "definition": next(texts)})
        stack.enter_context(patch("evoray.methods.prompt.strategy.operators_of", lambda *_: [given]))
        keys = self.spec.model_dump(include={"precision", "actors"}) | {"model.cache": False, "generations": 1}
        keys |= {"model.name": self.spec.model.name, "operator.name": self.spec.model.name, "population": CHILDREN}
        keys |= {"data.path": self.spec.data.path, "data.limit": {"validation": len(self.validation), "test": 2}}
        keys |= {"instructions": self.texts[:1]}
        return partial(timed_run, "prompt", keys)

    def peer(self, name: str, precision: str, tuned: Outcome, stack: ExitStack) -> Work:
        """It compares only the labels' first tokens, which is less work than evoray's whole labels."""
        engine, labels = ENGINES[name](self.spec.model.name, precision, self.setting), self.data.labels
        firsts, codec = (
            [engine.tokenizer.encode(each, add_special_tokens=False)[0] for each in labels],
            Codec(self.spec.model.name),
        )
        stack.callback(engine.stop)

        def answers(instruction: Instruction) -> list[str]:
            texts = (instruction.render(row, self.data) for row in self.validation)
            return [
                labels[each] for each in engine.choose([[*codec.prompt(Request((text,), 1))] for text in texts], firsts)
            ]

        self.warm_up = partial(answers, self.warming)
        return lambda: self._outcome(list(map(answers, self.instructions)))

    def reference(self, fast: Outcome, plain: Outcome) -> list[list[float]]:
        return self._label_scores

    def flops(self, fast: Outcome) -> float:
        model, total = self._model.model, 0
        for instruction in self.instructions:
            prompts = list(map(self._model.prompt, self._chats(instruction)))
            answers = len(prompts) * min(len(self._model.answer(label)) for label in self.data.labels)
            if model.config.is_encoder_decoder:
                total += sum(map(len, prompts)) * flops_a_token(model.encoder) + answers * flops_a_token(model.decoder)
            else:
                total += (distinct_tokens(prompts) + answers - len(prompts)) * flops_a_token(model.base_model)
            total += answers * flops_a_token(model.lm_head)
        return total

    @cached_property
    def _model(self) -> Generator:
        return Generator(self.spec.model.name)

    @cached_property
    def _label_scores(self) -> list[list[float]]:
        scores, labels = [], self.data.labels
        for instruction in self.instructions:
            chances = self._model.log_probabilities(self._chats(instruction), labels)
            scores.append(self._accuracy([labels[choice] for choice in chances.argmax(dim=1)]))
        return scores

    def _chats(self, instruction: Instruction) -> list[list[dict[str, str]]]:
        return [[{"role": "user", "content": instruction.render(row, self.data)}] for row in self.validation]

    def _outcome(self, answers: list[list[str]]) -> Outcome:
        return {"scores": list(map(self._accuracy, answers)), "answers": answers}

    def _accuracy(self, answers: list[str]) -> list[float]:
        return [sum(row["label"] == each for row, each in zip(self.validation, answers, strict=True)) / len(answers)]


class LongInstructions(Instructions):
    title, name = "Long instructions, SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"
    guide, count, rows = (GUIDE,), 3, 128
    peers = ("torch", "ctranslate2", "llama.cpp")
