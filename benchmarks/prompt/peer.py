"""One run of GEPA or CAPO, in their own environment. `peers.py` starts it, and answers its calls line by line.

With `short`, the operator's jobs are sent as data, and not in the peer's own words, which are written for large models.
"""

import io
import json
import logging
import random
import re
import sys
import warnings

import numpy as np

CHANNEL, sys.stdout = sys.stdout, io.StringIO()


def call(**request: object) -> list[str]:
    """The process is ended when its calls are used up."""
    print(json.dumps(request), file=CHANNEL, flush=True)
    return json.loads(sys.stdin.readline())


def run_gepa(task: dict) -> None:
    """With the default adapter's scoring and feedback, and every default of the search."""
    import gepa
    from gepa.adapters.default_adapter.default_adapter import DefaultAdapter

    class Batched(DefaultAdapter):
        def evaluate(self, batch: list, candidate: dict, capture_traces: bool = False) -> object:
            answers = iter(call(task=[(candidate["prompt"], row["input"]) for row in batch]))
            self.model = lambda messages: next(answers)
            return super().evaluate(batch, candidate, capture_traces)

    def rows(split: str) -> list[dict]:
        return [{"input": row["text"], "answer": row["label"], "additional_context": {}} for row in task[split]]

    def proposed(candidate: dict, records: dict, names: list) -> dict:
        answers = [(each["Inputs"], each["Generated Outputs"]) for each in records["prompt"]]
        return {"prompt": call(operator=[{"texts": [candidate["prompt"]], "answers": answers}])[0]}

    gepa.optimize(
        {"prompt": task["start"]},
        rows("train"),
        rows("validation"),
        adapter=Batched(model=print),
        reflection_lm=lambda prompt: call(operator=[prompt])[0],
        custom_candidate_proposer=proposed if task["short"] else None,
        max_metric_calls=10**9,
        cache_evaluation=True,
        seed=task["seed"],
    )


def run_capo(task: dict) -> None:
    """With the defaults, and a first population of the start and five variations, as the package makes them."""
    import pandas as pd
    from promptolution.llms.base_llm import BaseLLM
    from promptolution.optimizers import CAPO
    from promptolution.predictors import FirstOccurrencePredictor
    from promptolution.tasks import ClassificationTask
    from promptolution.utils.prompt_creation import create_prompt_variation

    class Operator(BaseLLM):
        def _get_response(self, prompts: list[str], system_prompts: list[str]) -> list[str]:
            """A small model forgets the tags, without which the package would take an empty instruction."""
            replies = call(operator=[{"texts": each.split("\0")} for each in prompts] if task["short"] else prompts)
            tagged = re.compile(r"(?s)<prompt>.*</prompt>")
            return [
                each if tagged.search(each) else f"<prompt>{each.split('<prompt>')[-1]}</prompt>" for each in replies
            ]

    class Predictor(FirstOccurrencePredictor):
        """Examples get the layout of the row that follows them. The package's own matching cannot read `sci/tech`."""

        def predict(self, prompts: list[str], xs: list[str], system_prompts: object = None) -> tuple[list, list]:
            bare = (prompt.removesuffix("Input:").strip() for prompt in prompts)
            laid_out = [re.sub(r"Input:\n(.*)\nOutput:\n", r"Text: \1\nLabel: ", prompt) for prompt in bare]
            answers = call(task=list(zip(laid_out, xs, strict=True)))
            return answers, [f"{text}\n{answer}" for text, answer in zip(xs, answers, strict=True)]

    train, validation = (pd.DataFrame(task[split]) for split in ("train", "validation"))
    rows = ClassificationTask(validation, task["start"], "text", "label", 30, "sequential_block", task["seed"])
    varied = create_prompt_variation([task["start"]] * 5, Operator(), "<prev_prompt>" if task["short"] else None)
    templates = (
        {"crossover_template": "<mother>\0<father>", "mutation_template": "<instruction>"} if task["short"] else {}
    )
    # A label is all that this task model says, so it has no reasoning to put into examples.
    settings = {"create_fs_reasoning": False, "df_few_shots": train, **templates}
    CAPO(Predictor(Operator(), task["labels"]), rows, Operator(), [task["start"], *varied], **settings).optimize(10**9)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    task = json.loads(sys.stdin.readline())
    random.seed(task["seed"])
    np.random.seed(task["seed"])
    {"gepa": run_gepa, "capo": run_capo}[task["method"]](task)
