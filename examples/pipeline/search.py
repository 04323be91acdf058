"""Evolves the first prompt of a program that makes two calls for each comment.

Usage: python search.py BASE_URL MODEL
"""

import sys

from openai import OpenAI

import evoray

BASE_URL, MODEL = sys.argv[1:]
START = "Say in a few words what this hotel guest is talking about."
SECOND_PROMPT = "Which topic is this: cleanliness, food, noise, price or staff? Reply with one word."


def score(prompt: str, rows: list[dict[str, str]]) -> list[dict[str, object]]:
    """Run the program on a block of rows. This runs in a Ray actor, so it makes its own client."""
    client = OpenAI(base_url=BASE_URL, api_key="none")

    def ask(instruction: str, text: str) -> tuple[str, int]:
        messages = [{"role": "user", "content": f"{instruction}\n\n{text}"}]
        reply = client.chat.completions.create(model=MODEL, messages=messages, temperature=0, max_tokens=40)
        return reply.choices[0].message.content or "", reply.usage.prompt_tokens + reply.usage.completion_tokens

    results = []
    for row in rows:
        summary, first_tokens = ask(prompt, row["comment"])
        topic, second_tokens = ask(SECOND_PROMPT, summary)
        results.append(
            {
                "score": row["topic"] in topic.lower(),
                "tokens": first_tokens + second_tokens,
                "answer": topic,
                "feedback": f"The first step wrote: {summary}",
            }
        )
    return results


settings = {
    "pipeline": score,
    "data.path": "../data/comments.csv",
    "data.limit": {"validation": 40, "test": 40},
    "instructions": [START],
    "objectives": ["score", "tokens"],
    "examples": 0,  # a row's label is the answer of the second step, and so no example for the first
    "population": 4,
    "generations": 3,
    "operator": {"name": MODEL, "base_url": BASE_URL},
}
evoray.show(evoray.run("prompt", settings, out="runs/pipeline"))
