"""One run of GEPA or CAPO, in their own environment. `peers.py` starts it, and answers its calls line by line."""

import io
import json
import logging
import random
import re
import sys
import warnings

import numpy as np

CHANNEL, sys.stdout = sys.stdout, io.StringIO()
CAPO_POPULATION = 10
"""As many prompts as the package makes where it is given none."""


def call(**request: object) -> list[str]:
    """The process is ended when its calls are used up."""
    print(json.dumps(request), file=CHANNEL, flush=True)
    return json.loads(sys.stdin.readline())


def run_gepa(task: dict) -> None:
    """With the default adapter's scoring and feedback, GEPA's own request, and every default of the search."""
    import gepa
    from gepa.adapters.default_adapter.default_adapter import DefaultAdapter

    class Batched(DefaultAdapter):
        def evaluate(self, batch: list, candidate: dict, capture_traces: bool = False) -> object:
            answers = iter(call(task=[(candidate["prompt"], row["input"]) for row in batch]))
            self.model = lambda messages: next(answers)
            return super().evaluate(batch, candidate, capture_traces)

    def rows(split: str) -> list[dict]:
        return [{"input": row["text"], "answer": row["label"], "additional_context": {}} for row in task[split]]

    def report(state: object) -> bool:
        """GEPA asks before each step whether to stop. It never has to, since `peers.py` ends the process."""
        prompts = [each["prompt"] for each in state.program_candidates]
        call(scored=sorted(zip(prompts, state.program_full_scores_val_set, strict=True), key=lambda pair: -pair[1]))
        return False

    gepa.optimize(
        {"prompt": task["start"]},
        rows("train"),
        rows("validation"),
        adapter=Batched(model=print),
        reflection_lm=lambda prompt: call(operator=[prompt])[0],
        stop_callbacks=report,
        cache_evaluation=True,
        seed=task["seed"],
    )


def run_capo(task: dict) -> None:
    """With CAPO's own requests and defaults. It begins with the start and the package's variations of it."""
    import pandas as pd
    from promptolution.llms.base_llm import BaseLLM
    from promptolution.optimizers import CAPO
    from promptolution.predictors import FirstOccurrencePredictor
    from promptolution.tasks import ClassificationTask
    from promptolution.utils.callbacks import BaseCallback
    from promptolution.utils.prompt_creation import create_prompt_variation

    def laid_out(prompt: str) -> str:
        """Examples get the layout of the row that follows them."""
        return re.sub(r"(?s)Input:\n(.*?)\nOutput:\n", r"\1\nLabel: ", prompt.removesuffix("Input:").strip())

    class Operator(BaseLLM):
        def _get_response(self, prompts: list[str], system_prompts: list[str]) -> list[str]:
            return call(operator=prompts)

    class Predictor(FirstOccurrencePredictor):
        """The answers are labels already. The package's own matching cannot read one such as `sci/tech`."""

        def predict(self, prompts: list[str], xs: list[str], system_prompts: object = None) -> tuple[list, list]:
            answers = call(task=list(zip(map(laid_out, prompts), xs, strict=True)))
            return answers, [f"{text}\n{answer}" for text, answer in zip(xs, answers, strict=True)]

    class Report(BaseCallback):
        def on_step_end(self, optimizer: CAPO) -> bool:
            prompts = (laid_out(each.construct_prompt()) for each in optimizer.prompts)
            call(scored=list(zip(prompts, optimizer.scores, strict=True)))
            return True

    train, validation = (pd.DataFrame(task[split]) for split in ("train", "validation"))
    rows = ClassificationTask(validation, task["start"], "text", "label", 30, "sequential_block", task["seed"])
    starts = [task["start"], *create_prompt_variation([task["start"]] * (CAPO_POPULATION - 1), Operator())]
    # A label is all that this task model says, so it has no reasoning to put into examples.
    settings = {"create_fs_reasoning": False, "df_few_shots": train, "callbacks": [Report()]}
    CAPO(Predictor(Operator(), task["labels"]), rows, Operator(), starts, **settings).optimize(10**9)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    task = json.loads(sys.stdin.readline())
    random.seed(task["seed"])
    np.random.seed(task["seed"])
    {"gepa": run_gepa, "capo": run_capo}[task["method"]](task)
