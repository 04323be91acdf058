"""`prompt`, GEPA and CAPO on a SIMULATED task with hidden rules, whose answers are only right or wrong.

    python benchmarks/prompt/simulated.py OUT --peers peers/bin/python

A case is about one of 60 topics, and each topic belongs to a team. The simulated model knows the team of about half.
It learns another from a rule or, less surely, from an example. Any change of the prompt also changes some answers by
chance. The scripted operator reads the mistakes in a request, whoever wrote it, and writes up to three
rules against them, a third of which are flawed.
"""

import argparse
import asyncio
import re
from collections import Counter
from functools import lru_cache
from hashlib import blake2b
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import peers
from bench import Case, Figures
from numpy.random import Generator, default_rng

from evoray.backends.chat import Reply, Request
from evoray.backends.client import Client
from evoray.data.dataset import Dataset
from evoray.operators.text.brief import JOBS, OPENING
from evoray.prompts.genome import chat_prompt_of

LIMIT = {"train": 1000, "validation": 100, "test": 200}
TEAMS, TOPICS = ("east", "north", "south", "west"), 60
KNOWN, MISLABELLED, UNSTEADY = 0.55, 0.05, 0.15
"""The shares of topics that the model knows, of rows with a random label, and of rows whose answer is partly luck."""
BY_EXAMPLE, WRONG, TOO_WIDE = 0.6, 0.2, 0.2
"""The chances that an example teaches its topic, that a rule names a random team, and that it names a second topic."""
MOST_RULES = 3
ASKED = re.compile(r"Case (\d+) is about topic(\d+)\.(?:\nLabel: (\w+))?")
RULE = re.compile(r"Send ((?:topic\d+ )+)to (\w+)\.")


def chance(*values: object) -> float:
    return int.from_bytes(blake2b(repr(values).encode(), digest_size=4).digest()) / 2**32


class World:
    def __init__(self, seed: int) -> None:
        rng, shares = default_rng(seed), 1 / np.arange(4, TOPICS + 4)
        self.shares, teams = shares / shares.sum(), rng.choice(TEAMS, TOPICS)
        wrong = [TEAMS[TEAMS.index(team) - rng.integers(1, len(TEAMS))] for team in teams]
        self.beliefs = dict(enumerate(np.where(rng.random(TOPICS) < KNOWN, teams, wrong).tolist()))
        topics = rng.choice(TOPICS, sum(LIMIT.values()), p=self.shares)
        self.truths = np.where(rng.random(len(topics)) < MISLABELLED, rng.choice(TEAMS, len(topics)), teams[topics])
        rows = ({"text": f"Case {n} is about topic{t}.", "label": str(self.truths[n])} for n, t in enumerate(topics))
        splits = {name: [next(rows) for _ in range(size)] for name, size in LIMIT.items()}
        self.data = Dataset(splits=splits, inputs=["text"], target="label", labels=list(TEAMS))
        self.case, self.unsteady = Case("simulated", seed, self.data, self.replies), rng.random(len(topics)) < UNSTEADY
        self.taught = lru_cache(64)(self._taught)

    def replies(self, genome: dict, rows: list) -> list[Reply]:
        return [self.answer(chat_prompt_of(genome).render(row, self.data)) for row in rows]

    def answer(self, prompt: str) -> Reply:
        [asked] = (each for each in ASKED.finditer(prompt) if not each[3])
        words, number = prompt[: asked.start()] + prompt[asked.end() :], int(asked[1])
        team = self.taught(words)[int(asked[2])]
        if self.unsteady[number] and (luck := chance(words, number)) < 0.5:
            team = TEAMS[int(luck * 2 * len(TEAMS))]
        return Reply(team, input_tokens=len(prompt.split()), output_tokens=1)

    def rules(self, request: str, words: str, rng: Generator) -> list[str]:
        """Rules for the commonest topics among the request's rows that the prompt with these `words` gets wrong."""
        shown = ((int(topic), str(self.truths[int(number)])) for number, topic, _ in ASKED.findall(request))
        counts = Counter(pair for pair in shown if self.taught(words)[pair[0]] != pair[1])
        chosen = dict(reversed([pair for pair, _ in counts.most_common(MOST_RULES)]))
        rules = []
        for topic, team in chosen.items():
            other = f"topic{rng.choice(TOPICS, p=self.shares)} " * (rng.random() < TOO_WIDE)
            rules.append(f"Send topic{topic} {other}to {rng.choice(TEAMS) if rng.random() < WRONG else team}.")
        return rules

    def write_for_us(self, request: str, rng: Generator) -> str:
        sections = dict(re.findall(r"(?s)== ([^\n]*) ==\n(.*?)(?=\n\n== |\Z)", request))
        own = [each[0] for each in RULE.finditer(sections["The prompt"])]
        if JOBS["shortening"] in request:
            return f"<old>{rng.choice(own) if own else 'Reply with the label alone.'}</old><new></new>"
        if JOBS["crossover"] in request:
            new = [each[0] for each in RULE.finditer(sections["Another prompt"]) if each[0] not in own]
        else:
            new = self.rules("".join(re.findall(r"(?s)<mistake>.*</mistake>", request)), sections["The prompt"], rng)
        return f"<reason>Simulated.</reason><add>{' '.join(new)}</add>"

    async def write_for_a_peer(self, request: str, rng: Generator) -> str:
        """GEPA gets its prompt with new rules. CAPO shows no rows, so it gets its parents in other words."""
        if not ASKED.search(request):
            wording = " ".join(rng.permutation(self.case.start["definition"].split()))
            return f"<prompt>{' '.join([wording, *dict.fromkeys(each[0] for each in RULE.finditer(request))])}</prompt>"
        words = request.split("```")[1].strip()
        return f"```\n{' '.join([words, *self.rules(request, words, rng)])}\n```"

    def _taught(self, words: str) -> dict[int, str]:
        """The model's team for each topic. A later rule overrides an earlier one."""
        shown = {int(t): team for n, t, team in ASKED.findall(words) if team and chance(n) < BY_EXAMPLE}
        return self.beliefs | shown | {int(t): team for ts, team in RULE.findall(words) for t in re.findall(r"\d+", ts)}


def run_ours(world: World, calls: int) -> dict[str, float]:
    async def send(client: Client, request: Request) -> Reply:
        if OPENING in (prompt := request.turns[-1]):
            return Reply(world.write_for_us(prompt, default_rng(request.seed)), input_tokens=len(prompt.split()))
        return world.answer(prompt)

    async def listed(client: Client) -> list[str]:
        return ["simulated"]

    settings = {"model": {"name": "simulated", "base_url": "http://127.0.0.1:1/v1"}}
    with patch.multiple(Client, send=send, models=listed), TemporaryDirectory() as folder:
        return world.case.measured_run(world.case.search("prompt", calls, settings, Path(folder)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=[2000, 2100], metavar=("FIRST", "END"))
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--peers", type=Path, help="the python of an environment with requirements.txt")
    arguments = parser.parse_args()
    figures, calls = Figures(arguments.out, ["simulated"]), arguments.calls
    for world in map(World, range(*arguments.seeds)):
        if figures.lacks("prompt", calls, case := world.case):
            figures.add("start", 0, case, case.measured(case.start))
            figures.add("prompt", calls, case, run_ours(world, calls))
        for peer in peers.PEERS if arguments.peers else ():
            asyncio.run(peers.record(peer, case, [calls], arguments.peers, world.write_for_a_peer, figures))
    figures.print_means([("start", 0), *product(("prompt", *peers.PEERS), [calls])])
    for peer, name in product(peers.PEERS, ("accuracy", "hypervolume")):
        figures.print_lead(("prompt", calls), (peer, calls), name)
