"""A generation of MOPO: the operators make children, whose texts are written, filtered and classified."""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import torch
import transformers
from engines import ENGINES
from numpy.random import default_rng
from plain import Encoder, Generator
from workload import BATCH, Host, OnRay, Outcome, Setting, Work, Workload, distinct_tokens, flops_a_token, in_batches

from evoray.backends.chat import Reply, Request
from evoray.backends.gateway import Gateway
from evoray.methods.mopo import critic
from evoray.methods.mopo.classifiers import trained
from evoray.methods.mopo.evolution import WRITTEN_TOGETHER
from evoray.methods.mopo.fitness import Text, is_echo, score_of
from evoray.methods.mopo.problem import MopoProblem, text_tokens
from evoray.methods.mopo.strategy import Mopo
from evoray.models.tokens import Codec
from evoray.operators.text.templates import TemplateEditor
from evoray.report.progress import Progress
from evoray.search.budget import Budget
from evoray.search.candidates import GIVEN, Candidate, Score
from evoray.search.loop import Search
from evoray.search.trials import Trials
from evoray.storage.journal import Journal

WRITER, WORDS = "HuggingFaceTB/SmolLM2-360M-Instruct", "FacebookAI/roberta-base"
CLASSIFIERS = ("reports", "posts", "headlines")
Write = Callable[[Sequence[Request]], Iterable[str]]


class Generation(Workload):
    title, peers = "A MOPO generation", ("torch", "ctranslate2", "llama.cpp")

    def __init__(self, setting: Setting) -> None:
        count, writer = setting.candidates or 9, setting.model(WRITER)
        keys = {"model.name": writer, "operator.name": writer, "word_model": setting.model(WORDS)}
        keys |= {"population": max(2, count // 2), "offspring": count, "texts": max(1, round(9 * setting.scale))}
        keys |= {"racing": False, "classifiers": {name: f"recipe:feelings/{name}" for name in CLASSIFIERS}}
        if setting.models:
            keys["classifiers"] = dict.fromkeys(CLASSIFIERS, setting.model("classifier"))
        self.spec, self.sets = setting.resolved("mopo", keys)
        self.size = f"{count} births, and {self.spec.texts * len(self.spec.conditions)} texts for each child"
        self.setting, self.sources = setting, setting.scratch / "classifiers.json"

    def prepare(self) -> None:
        critic.fetch_models(self.spec)
        sources = {name: each.model for name, each in self.spec.classifiers.items()}
        sources |= {name: str(trained(self.spec, name, data, Progress(True))[0]) for name, data in self.sets.items()}
        self.sources.write_text(json.dumps(sources))

    def ours(self, host: Host) -> Work:
        """Wired as in a run. The parents are the recipe's starts, with made-up ranks. A generation needs no warm-up."""
        spec, journal = self.spec, Journal(Path(":memory:"))
        critics = host.pool(partial(critic.Critic, spec, json.loads(self.sources.read_text())))
        critics.wait_until_ready()
        trace: Outcome = {"operator": [], "model": [], "fills": [], "written": 0}

        async def complete(role: str, requests: list[Request]) -> list[Reply]:
            replies = await critics.call(critic.Critic.complete, name, requests)
            trace[role] += map(asdict, requests)
            trace["written"] += sum(reply.output_tokens for reply in replies)
            return replies

        async def fill(*texts: str) -> list[str]:
            trace["fills"].append(texts)
            return await critics.call(critic.Critic.fill, *texts)

        gateway, name = Gateway(journal, Progress().say, Budget({}, journal)), spec.model.name
        asks = {"model": gateway.embedded("model", spec.model, partial(complete, "model"), WRITTEN_TOGETHER)}
        operator = gateway.embedded("operator", spec.operator, partial(complete, "operator"), WRITTEN_TOGETHER)
        problem = MopoProblem(spec, asks, partial(critics.call, critic.Critic.classify), Trials(journal))
        editor = TemplateEditor(spec.placeholder, spec.conditions, spec.operator.temperature, operator, fill)
        method = Mopo(spec, editor, problem, None)
        search = Search(problem.score, method, 0, Progress(True), overlap=False)
        parents = [
            Candidate(str(n), 0, GIVEN, (), {"text": text}, Score(dict.fromkeys([*CLASSIFIERS, "mean"], -n)))
            for n, text in enumerate(spec.instructions[: spec.population])
        ]

        async def evaluate() -> Outcome:
            children, _ = await search.breed(method.propose(parents, default_rng(0)), 1, set())
            if spec.racing:
                return {"scores": [[] for _ in await method.screen(parents, children)]}
            scores = [[child.score.values[name] for name in CLASSIFIERS] for child in children]
            texts = [child.score.details["texts"] for child in children]
            return trace | {"scores": scores, "texts": texts, "children": [each.genome["text"] for each in children]}

        return lambda: asyncio.run(evaluate())

    def raced(self, stack: ExitStack) -> Work:
        self.spec = self.spec.model_copy(update={"racing": True})
        return self.ours(OnRay(self.spec, stack))

    def plain(self, tuned: Outcome) -> Work:
        """The operator gets one request at a time."""
        writer = self._writer

        def write(requests: Sequence[Request], size: int) -> Iterator[str]:
            for start in range(0, len(requests), size):
                first, chats = requests[start], [each.messages for each in requests[start : start + size]]
                yield from writer.write(chats, first.max_tokens, first.temperature)

        evaluate = self._replay(tuned, partial(write, size=1), partial(write, size=BATCH))
        return lambda: evaluate() | {"written": writer.written}

    def peer(self, name: str, precision: str, tuned: Outcome, stack: ExitStack) -> Work:
        """The engine writes, for all requests of a kind together. The small classifiers stay in torch."""
        engine, codec = ENGINES[name](self.spec.model.name, precision, self.setting), Codec(self.spec.model.name)
        stack.callback(engine.stop)
        lengths = []

        def write(requests: Sequence[Request]) -> list[str]:
            if not requests:
                return []
            prompts, limit = [[*codec.prompt(each)] for each in requests], max(each.max_tokens for each in requests)
            answers = engine.write(prompts, limit, requests[0].temperature)
            lengths.extend(map(len, answers))
            return engine.tokenizer.batch_decode(answers, skip_special_tokens=True)

        evaluate = self._replay(tuned, write, write)
        return lambda: evaluate() | {"written": sum(lengths)}

    def _replay(self, tuned: Outcome, operator: Write, generator: Write) -> Work:
        """Make the operator calls that the tuned way made, and then score that way's children."""
        spec, words, _ = self.spec, self._words, self._classifiers
        wanted = spec.conditions * spec.texts

        def evaluate() -> Outcome:
            torch.manual_seed(0)
            list(operator([Request(**each) for each in tuned["operator"]]))
            for texts in tuned["fills"]:
                words.logits([words.tokenizer.mask_token.join(texts)])
            asked = [(text.replace(spec.placeholder, each), each) for text, each in product(tuned["children"], wanted)]
            written = generator([Request((prompt,), text_tokens(spec), spec.model.temperature) for prompt, _ in asked])
            pairs = zip(asked, written, strict=True)
            texts = [Text(each, text, is_echo(text, prompt, spec.bleu)) for (prompt, each), text in pairs]
            return {"scores": self._scores(texts)}

        return evaluate

    def reference(self, fast: Outcome, plain: Outcome) -> list[list[float]]:
        """Each way samples texts of its own, so the fast way's texts are judged once more."""
        return self._scores([Text(**text) for texts in fast["texts"] for text in texts])

    def flops(self, fast: Outcome) -> float:
        writer, texts = self._writer, [text["text"] for each in fast["texts"] for text in each if text["values"]]
        read = distinct_tokens(writer.prompt(Request(**each).messages) for each in fast["operator"] + fast["model"])
        total = read * flops_a_token(writer.model.base_model) + fast["written"] * flops_a_token(writer.model)
        jobs = [(each, texts) for each in self._classifiers.values()] + [(self._words, map("".join, fast["fills"]))]
        for encoder, inputs in jobs:
            tokens = sum(len(encoder.tokenizer.encode(text)) for text in inputs)
            total += tokens * flops_a_token(encoder.model.base_model)
        return total

    def _scores(self, texts: Sequence[Text]) -> list[list[float]]:
        kept, chances = [text for text in texts if not text.filtered and not text.failures], {}
        for (name, classifier), batch in product(self._classifiers.items(), in_batches(kept)):
            for text, row in zip(batch, classifier.logits([text.text for text in batch]).softmax(-1), strict=True):
                chances.setdefault(id(text), {})[name] = row[classifier.model.config.label2id[text.condition]].item()
        judged = [replace(text, values=chances.get(id(text), {})) for text in texts]
        each = self.spec.texts * len(self.spec.conditions)
        scores = (score_of(judged[at : at + each], CLASSIFIERS, CLASSIFIERS) for at in range(0, len(judged), each))
        return [[score.values[name] for name in CLASSIFIERS] for score in scores]

    @cached_property
    def _writer(self) -> Generator:
        return Generator(self.spec.model.name)

    @cached_property
    def _words(self) -> Encoder:
        return Encoder(self.spec.word_model, transformers.AutoModelForMaskedLM)

    @cached_property
    def _classifiers(self) -> dict[str, Encoder]:
        kind = transformers.AutoModelForSequenceClassification
        return {name: Encoder(source, kind) for name, source in json.loads(self.sources.read_text()).items()}
