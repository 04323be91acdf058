"""A made-up task with no emotions in it, whose best prompts are known."""

import re
import zlib

from evoray.engine.specs import read_spec
from evoray.methods.mopo.problem import resolve
from evoray.search.candidates import Candidate, Score
from tests.support import completion, is_operator, last_turn

HERE = "tests.methods.mopo.support"
WARM, BRISK = f"{HERE}:warm", f"{HERE}:brisk"
TASK = {
    "conditions": ["spring", "late autumn"],
    "placeholder": "{season}",
    "instructions": ["Advertise a walk in {season}.", "Invite me outside in {season}."],
    "classifiers": {},
    "objectives": [WARM, BRISK],
    "variation": ["sentence", "combine"],
    "population": 3,
    "generations": 3,
}


def warm(text, condition):
    return min(1, text.count("sun") / 4)


def brisk(text, condition):
    return min(1, text.count("wind") / 4)


def writer(body):
    """The operator adds a word to its parent. The generator answers each `warmly` and `briskly` that it is told."""
    asked, seed = last_turn(body), body.get("seed", 0)
    if "Rubric:" in asked:
        return completion("5" if "sun" in asked else "2")
    if "Request:" in asked:
        return completion(f"Recast it in manner {seed % 1000}.")
    if is_operator(body):
        parent = re.findall(r"(?m)^Prompt(?: A)?: (.*)\.$", asked)[0]
        return completion(f"{parent} {['warmly', 'briskly', 'now', 'today'][seed % 4]}.")
    luck = zlib.crc32(str(seed).encode())
    weather = ["sun"] * (asked.count("warmly") + (luck % 5 == 0)) + ["wind"] * asked.count("briskly")
    return completion(f"Path {luck}: {' '.join(weather)}")


def spec_of(**overrides):
    return resolve(read_spec("mopo", TASK | overrides))


def candidate(name, warmth, briskness, generation=0, operator="given"):
    values = {WARM: warmth, BRISK: briskness, "mean": (warmth + briskness) / 2}
    return Candidate(name, generation, operator, (), {"text": f"{name} {{season}}"}, Score(values))
