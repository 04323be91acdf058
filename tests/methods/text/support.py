"""A program of eight numbers that each have a right value, and an operator that fixes one that its feedback names."""

import random
import re

from tests.support import completion, last_turn

START = "".join(f"x{place} = 0\n" for place in range(8))


def numbers_in(text):
    return [int(each) for each in re.findall(r"(?m)^x\d+ = (-?\d+)", text)]


def right(text):
    wrong = [f"x{place} should be {place + 1}" for place, value in enumerate(numbers_in(text)) if value != place + 1]
    return 1 - len(wrong) / 8, "; ".join(wrong)


def right_at(text, place):
    is_right = numbers_in(text)[place % 8] == place % 8 + 1
    return is_right, "" if is_right else f"x{place % 8} should be {place % 8 + 1}"


def current(body):
    return re.search(r"(?s)The current version[^\n]*\n```\n(.*?\n)```", last_turn(body))[1]


def fixing(body):
    if "The current version" not in last_turn(body):
        return completion("OK")
    hints = re.findall(r"(x\d+) should be (\d+)", last_turn(body)) or [("x0", body["seed"] % 100)]
    name, value = random.Random(body["seed"]).choice(hints)
    new = re.sub(rf"(?m)^{name} = .*", f"{name} = {value}", current(body))
    return completion(f"Sure! I set {name}.\n```python\n{new}```\nHope that helps.")


def settings(endpoint, answer=fixing, **overrides):
    endpoint.answer = answer
    return {"operator": {"name": "mock", "base_url": endpoint.url}, "population": 4, "actors": 2} | overrides
