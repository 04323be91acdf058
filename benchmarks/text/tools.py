"""One tool's search on the simulated task, until it is stopped. `race.py` starts it as `tools.py TOOL SETTING URL`."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

from simulated import START, evaluate

WORKERS, ENDLESS = 64, 10**5
SEED = json.loads(os.environ["SIMULATED_RUN"])["seed"]


def evoray(setting: str, url: str) -> None:
    """The setting is the number of actors."""
    import evoray

    settings = {"operator": {"name": "scripted", "base_url": url, "concurrency": WORKERS}, "generations": ENDLESS}
    settings |= {"actors": int(setting), "seed": SEED, "timeout": 600, "ray.env": "SIMULATED_RUN"}
    with suppress(KeyboardInterrupt):
        evoray.optimize(START, evaluate, settings=settings, out="run", quiet=True)


def gepa(setting: str, url: str) -> None:
    """The setting is the number of proposals that an iteration makes side by side."""
    from gepa import optimize_anything as oa
    from gepa.strategies.proposal_sampling import IndependentSampling

    class Operator:
        def __call__(self, prompt: str | list[dict]) -> str:
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            with urlopen(Request(f"{url}/chat/completions", json.dumps({"messages": messages}).encode())) as response:
                return json.load(response)["choices"][0]["message"]["content"]

        def batch_complete(self, chats: list[list[dict]]) -> list[str]:
            with ThreadPoolExecutor(WORKERS) as threads:
                return list(threads.map(self, chats))

    engine = {"max_metric_calls": ENDLESS, "max_workers": WORKERS, "cache_evaluation": True, "seed": SEED}
    engine["sampling_strategy"] = IndependentSampling(int(setting))
    config = oa.GEPAConfig(oa.EngineConfig(**engine), oa.ReflectionConfig(reflection_lm=Operator()))
    oa.optimize_anything(START, evaluator=lambda candidate: (evaluate(candidate), {"note": "none"}), config=config)


def openevolve(setting: str, url: str) -> None:
    """The setting is the number of workers. With `-greedy`, one island with a small archive breeds from its best."""
    from openevolve import run_evolution
    from openevolve.config import Config, LLMModelConfig

    workers, _, greedy = setting.partition("-")
    config = Config(random_seed=SEED, log_level="ERROR")
    config.llm.models = [LLMModelConfig(name="scripted", api_base=url, api_key="none")]
    config.llm.evaluator_models = list(config.llm.models)
    config.llm.update_model_params({"temperature": 0.7, "max_tokens": 4096, "timeout": 60, "retries": 3})
    config.evaluator.parallel_evaluations, config.evaluator.timeout = int(workers), 600
    config.evaluator.cascade_evaluation = False
    if greedy:
        vars(config.database).update(num_islands=1, archive_size=4, exploration_ratio=0.0, exploitation_ratio=1.0)
    Path("start.py").write_text(START)
    Path("evaluator.py").write_text(
        "import simulated\ndef evaluate(path):\n    return {'combined_score': simulated.evaluate(open(path).read())}\n"
    )
    run_evolution("start.py", "evaluator.py", config, ENDLESS, "run")


if __name__ == "__main__":
    # A shell's background job ignores Ctrl-C, with which the race ends evoray.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    {each.__name__: each for each in (evoray, gepa, openevolve)}[sys.argv[1]](*sys.argv[2:])
