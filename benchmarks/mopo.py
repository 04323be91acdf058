"""The experiments of docs/mopo.md. Started again, they continue.

    python benchmarks/mopo.py DATA OUT full short comparisons

DATA has a folder for each data set: isear, tec and affective_text.
"""

import argparse
from pathlib import Path

import evoray

SETS = ("isear", "tec", "affective_text")
WHOLE_ENCODER = {"evolve": "all", "training": {"epochs": 8, "learning_rate": 2e-4}}
"""For affective_text, where it has a better F1 on validation than the head that so few rows get by default."""

SMALL = {"model.max_tokens": 20, "population": 4, "generations": 4}
COMPARISONS = {
    "all": {},
    "no-combine": {"variation": ["sentence", "word"]},
    "no-paraphrase": {"variation": ["combine"]},
    "words-only": {"variation": ["word"]},
    **{f"only-{name}": {"objectives": [name]} for name in SETS},
}
EXPERIMENTS = {
    "full": {"full": {}},
    "short": {"short": SMALL | {"generations": 10}},
    "comparisons": {name: SMALL | each for name, each in COMPARISONS.items()},
}


def figures(member: evoray.Member) -> str:
    mean = sum(member.test[name] for name in SETS) / len(SETS)
    values = ", ".join(f"{name} {member.test[name]:.3f}" for name in (*SETS, "masked", "filtered", "diversity"))
    return f"mean of the three {mean:.3f}, {values}: {member.text!r}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    arguments = parser.parse_args()
    classifiers = {"classifiers": {name: {"data": arguments.data / name} for name in SETS}}
    classifiers["classifiers"]["affective_text"] |= WHOLE_ENCODER
    for experiment in arguments.experiments:
        for name, settings in EXPERIMENTS[experiment].items():
            folder = arguments.out / name
            begun = (folder / "spec.yaml").exists()
            result = evoray.resume(folder) if begun else evoray.run("mopo", classifiers | settings, out=folder)
            assert result.baseline
            print(f"{name}, {result.usage.seconds:.0f} s, classifiers {result.classifiers}")
            print(f"  start: {figures(result.baseline)}\n  best: {figures(result.best)}", flush=True)
