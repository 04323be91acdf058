"""EGA's children: crossover, mutation, and accuracy and loss on the train split."""

import asyncio
from contextlib import ExitStack
from functools import partial

import torch
from encoders import ENCODERS, Logits
from numpy.random import default_rng
from workload import Host, Outcome, Setting, Work, Workload, flops_a_token, in_batches, timed_run

from evoray.methods.ega.racing import MARGINS, RacingBreeder
from evoray.methods.ega.variation import breed
from evoray.models import hub
from evoray.spec.common import ONLY_SET
from evoray.storage import weights as disk
from evoray.storage.files import write_files
from evoray.weights import models
from evoray.weights.breeder import Breeder
from evoray.weights.genome import Genes, choose
from evoray.weights.judging import judge_for
from evoray.weights.problem import Plan
from evoray.weights.rows import encode

FOUNDERS = 4


class Children(Workload):
    title, peers = "EGA children", ("torch", "onnxruntime")

    def __init__(self, setting: Setting) -> None:
        count, self.setting = setting.candidates or 8, setting
        keys = {"data.path": setting.data / "sst2", "data.limit.train": setting.rows(3072), "population": count}
        self.spec, self.sets = setting.resolved("ega", keys)
        self.data, self.base = self.sets[ONLY_SET], setting.scratch / "base"
        self.plans = [Plan([str(n % FOUNDERS), str((n + 1 + n // 4 % 3) % FOUNDERS)], n) for n in range(count)]
        self.size = f"{count} children on {len(self.data.splits['train'])} rows"

    def prepare(self) -> None:
        for seed in range(FOUNDERS):
            model = models.load(None, self.data.labels, seed=seed)
            genes = Genes(model, choose(model, ["all"]))
            disk.write_layers(self.setting.scratch / str(seed), genes.read(), len(genes.layers))
        name = self.setting.model(models.PAPER_VOCABULARY) if self.setting.models else None
        write_files(self.base, models.pack(model, models.read_tokenizer(name, "The vocabulary")))

    def ours(self, host: Host) -> Work:
        founders = {name: host.store(layers) for name, layers in self._founders().items()}
        evolving, labels = choose(models.load(str(self.base)), ["all"]), self.data.labels
        rows = encode(self.sets, models.read_tokenizer(str(self.base), "The vocabulary"), labels)
        judge = judge_for(self.spec.objectives, labels)
        variation = partial(breed, self.spec)
        actors = host.pool(partial(RacingBreeder, self.spec, str(self.base), evolving, rows, judge, variation, False))

        async def evaluate(plans: list[Plan]) -> Outcome:
            make = partial(actors.produce, len(founders["0"]), Breeder.make)
            made = await asyncio.gather(*(make(plan, [founders[key] for key in plan.parents], True) for plan in plans))
            scores = [[score.values["accuracy"], score.values["loss"]] for score, _ in made]
            return {"scores": scores, "answers": [[each > 0 for each in score.details[MARGINS]] for score, _ in made]}

        run = asyncio.new_event_loop().run_until_complete
        actors.wait_until_ready()
        self.warm_up = lambda: run(evaluate(self.plans[:1] * len(actors.actors)))
        return lambda: run(evaluate(self.plans))

    def raced(self, stack: ExitStack) -> Work:
        """All generations of the recipe, from random founders. Racing saves most once the population has converged."""
        generations, population = (
            max(1, round(self.spec.generations * self.setting.scale)),
            self.setting.candidates or 20,
        )
        keys = self.spec.model_dump(include={"precision", "actors"}) | {"founders": [str(self.base)]}
        keys |= {"data.path": self.spec.data.path, "population": population, "generations": generations}
        keys |= {"data.limit": {"train": len(self._train()), "validation": 32, "test": 2}}
        return partial(timed_run, "ega", keys)

    def plain(self, tuned: Outcome) -> Work:
        model, founders, rows = models.load(str(self.base)).to(hub.device()), self._founders(), self._train()
        genes, tokenizer = Genes(model, choose(model, ["all"])), models.read_tokenizer(str(self.base), "The vocabulary")
        encoding = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
        batches = [tokenizer([row["text"] for row in batch], **encoding).to(model.device) for batch in in_batches(rows)]

        @torch.no_grad()
        def evaluate() -> Outcome:
            children, scores = [], []
            for plan in self.plans:
                breed(self.spec, genes, *(founders[key] for key in plan.parents), default_rng(plan.seed))
                children.append({name: tensor.clone() for name, tensor in model.state_dict().items()})
                scores.append(self._scores(torch.cat([model(**batch).logits for batch in batches]).cpu(), rows))
            return {"scores": scores}

        self.warm_up = torch.no_grad()(lambda: model(**batches[0]))
        return evaluate

    def peer(self, name: str, precision: str, tuned: Outcome, stack: ExitStack) -> Work:
        """Its time leaves out breeding each child, and converting and loading it."""
        model, founders, children = models.load(str(self.base)), self._founders(), []
        genes, tokenizer = Genes(model, choose(model, ["all"])), models.read_tokenizer(str(self.base), "The vocabulary")
        for plan in self.plans:
            with torch.no_grad():
                breed(self.spec, genes, *(founders[key] for key in plan.parents), default_rng(plan.seed))
            children.append(ENCODERS[name](model, precision, self.setting.scratch))
        rows = sorted(self._train(), key=lambda row: len(tokenizer.tokenize(row["text"])))
        encoding = {"padding": True, "truncation": True, "return_tensors": "pt"}
        batches = [tokenizer([row["text"] for row in batch], **encoding) for batch in in_batches(rows)]

        targets = torch.tensor([self.data.labels.index(row["label"]) for row in rows])

        def evaluate(children: list[Logits]) -> Outcome:
            logits = [torch.cat([child(each.input_ids, each.attention_mask) for each in batches]) for child in children]
            answers = [(each.argmax(dim=1) == targets).tolist() for each in logits]
            return {"scores": [self._scores(each, rows) for each in logits], "answers": answers}

        self.warm_up = partial(evaluate, children[:1])
        return partial(evaluate, children)

    def evotorch(self) -> Work:
        import rival

        return rival.generation(str(self.base), self.data, len(self.plans), self.spec.precision)

    def reference(self, fast: Outcome, plain: Outcome) -> list[list[float]]:
        return plain["scores"]

    def flops(self, fast: Outcome) -> float:
        texts = [row["text"] for row in self._train()]
        tokens = models.read_tokenizer(str(self.base), "The vocabulary")(texts, truncation=True).input_ids
        return len(self.plans) * sum(map(len, tokens)) * flops_a_token(models.load(str(self.base)).bert)

    def _scores(self, logits: torch.Tensor, rows: list[dict[str, str]]) -> list[float]:
        targets = torch.tensor([self.data.labels.index(row["label"]) for row in rows])
        right, loss = logits.argmax(dim=1) == targets, torch.nn.functional.cross_entropy(logits, targets)
        return [right.double().mean().item(), loss.item()]

    def _train(self) -> list[dict[str, str]]:
        return self.data.splits["train"]

    def _founders(self) -> dict[str, list[disk.Layer]]:
        return {str(seed): list(disk.read_layers(self.setting.scratch / str(seed))) for seed in range(FOUNDERS)}
