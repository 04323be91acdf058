"""Evolves both prompts of a program that makes two calls for each comment.

Usage: python search.py KEY=VALUE...
"""

import sys

import evoray

PARTS = {
    "summarise": "Say in a few words what this hotel guest is talking about.",
    "classify": "Which topic is this: cleanliness, food, noise, price or staff? Reply with one word.",
}


def chat(system: str, user: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def program(parts: dict[str, str], rows: list[dict[str, str]], ask) -> list[dict[str, object]]:  # noqa: ANN001
    """Run the program on some rows. evoray caps, records and prices each call of `ask`."""
    results = []
    for row in rows:
        summary = ask(chat(parts["summarise"], row["comment"]), max_tokens=16)
        topic = ask(chat(parts["classify"], summary), max_tokens=4).lower().strip(" .")
        feedback = {"classify": "The reply has to be one of the five topics, and nothing else."}
        if topic in ("cleanliness", "food", "noise", "price", "staff"):
            feedback = dict.fromkeys(parts, f"The summary should have led to {row['topic']}.")
        results.append({"score": topic == row["topic"], "answer": topic, "feedback": feedback})
    return results


settings = {
    "pipeline": program,
    "parts": PARTS,
    "data.path": "../data/comments.csv",
    "data.limit": {"train": 120, "validation": 40, "test": 60},
    "population": 4,
    "generations": 3,
    "budget.calls": 4000,
}
given = dict(argument.split("=", 1) for argument in sys.argv[1:])
evoray.show(evoray.run("prompt", settings | given, out="runs/pipeline"))
