"""InstOptima and EGA as plain scripts: one process in fp32, one candidate at a time, with the models of transformers.

After each candidate, a search yields the best one so far, as a function from a split to its accuracy there.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial

import numpy as np
import torch
from plain import Generator
from workload import in_batches

from evoray.backends.chat import Reply, Request
from evoray.data.dataset import Dataset
from evoray.models import hub
from evoray.operators.text import requests
from evoray.operators.text.writer import Writer
from evoray.prompts.instruction import Instruction
from evoray.prompts.task import written_start
from evoray.search.operators import Rejected, pick
from evoray.search.pareto import best_first
from evoray.weights import models

MODEL, OPERATOR = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-360M-Instruct"
POPULATION, BETA, MUTATION, SHARE = 20, 0.5, 0.2, 4e-3
Leaders = Iterator[Callable[[str], float]]


def instoptima(data: Dataset, seed: int) -> Leaders:
    """NSGA-II on accuracy and length. It is spared the perplexity, the fine-tuning and the population of 100."""
    model, operator, rng = Generator(MODEL), Generator(OPERATOR), np.random.default_rng(seed)
    limit = max(len(model.answer(label)) for label in data.labels)

    async def ask(request: Request) -> Reply:
        torch.manual_seed(request.seed)
        return Reply(operator.write([request.messages], request.max_tokens, request.temperature)[0])

    @cache
    def accuracy(place: int, split: str) -> float:
        rows = data.splits[split]
        chats = [[{"role": "user", "content": tried[place].render(row, data)}] for row in rows]
        said = [text.strip(" .").casefold() for batch in in_batches(chats) for text in model.write(batch, limit)]
        return float(np.mean([row[data.target].casefold() == each for row, each in zip(rows, said, strict=True)]))

    def child_of(one: Instruction, other: Instruction) -> Instruction:
        match rng.integers(4):
            case 0:
                return asyncio.run(operators.mutate_definition(one, "", rng))
            case 1:
                turns = requests.cross_definitions(requests.Parent(one.definition), requests.Parent(other.definition))
                text = asyncio.run(operators.definition(turns, [one.definition, other.definition], rng))
                return Instruction(text, one.examples)
            case 2:
                return asyncio.run(operators.mutate_examples(one, "", rng))
        return Instruction(one.definition, (*one.examples[:1], *other.examples[-1:]))

    operators = Writer(ask, data, 1.0, False, 2)
    tried, population = [Instruction(written_start(data, "label", "generate"))], [0]
    while True:
        children = []
        for parent in np.resize(population, POPULATION):
            with suppress(Rejected):
                if (child := child_of(tried[parent], tried[pick(population, rng)])) not in tried:
                    children.append(len(tried))
                    tried.append(child)
            yield partial(accuracy, max(range(len(tried)), key=lambda place: accuracy(place, "validation")))
        both = population + children
        costs = [[-accuracy(each, "validation"), len(tried[each].text(data))] for each in both]
        population = [both[row] for row in best_first(np.array(costs))[:POPULATION]]


@torch.no_grad()
def ega(data: Dataset, seed: int) -> Leaders:
    """Random founders, with rows that are padded to 128 tokens, as in the paper."""
    tokenizer, generator = models.read_tokenizer(None, "The vocabulary"), torch.Generator().manual_seed(seed)

    def accuracy(model: torch.nn.Module, split: str) -> float:
        right = 0
        for rows in in_batches(data.splits[split]):
            inputs = tokenizer(
                [row["text"] for row in rows], padding="max_length", truncation=True, return_tensors="pt"
            )
            said = model(**inputs.to(model.device)).logits.argmax(dim=1).tolist()
            right += sum(data.labels[each] == row[data.target] for each, row in zip(said, rows, strict=True))
        return right / len(data.splits[split])

    def child_of(near: torch.nn.Module, far: torch.nn.Module) -> torch.nn.Module:
        child = deepcopy(far)
        for own, theirs in zip(child.parameters(), near.parameters(), strict=True):
            own.lerp_(theirs, (1 + BETA) / 2)
        if torch.rand(1, generator=generator) < MUTATION:
            own = child.get_input_embeddings().weight
            chosen, draws = torch.rand(2, *own.shape, generator=generator).to(own.device)
            own += (chosen < SHARE) * (2 * draws - 1)
        return child

    born = (models.load(None, data.labels, seed=POPULATION * seed + n).to(hub.device()) for n in range(POPULATION))
    population: list[tuple[float, torch.nn.Module]] = []
    while True:
        for model in born:
            population.append((accuracy(model, "train"), model))
            population.sort(key=lambda each: -each[0])
            if population[0][1] is model:
                leader = cache(partial(torch.no_grad()(accuracy), model))
            yield leader
        del population[POPULATION:]
        parents = [model for _, model in population]
        born = map(child_of, parents, reversed(parents))
