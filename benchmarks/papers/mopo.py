"""MOPO's search with all three classifiers, with each alone, and without each operator. Started again, it continues.

    python benchmarks/papers/mopo.py DATA OUT

DATA has the folders isear, tec and affective_text.
"""

from statistics import fmean

from sweeping import cell, parser, print_table, sweep

SETS = ["isear", "tec", "affective_text"]
WHOLE_ENCODER = {"evolve": "all", "training": {"epochs": 8, "learning_rate": 2e-4}}
"""For affective_text, where it has a better F1 on validation than the head that so few rows get by default."""
SIZES = {
    "paper": {"offspring": 200, "texts": 5, "racing": False},
    "small": {"model.max_tokens": 20, "population": 4, "generations": 4},
}
RUNS = {
    "all": ({}, "0.96"),
    "no-combine": ({"variation": ["sentence", "word"]}, "0.92"),
    "no-paraphrase": ({"variation": ["combine"]}, "0.95"),
    "words-only": ({"variation": ["word"]}, ""),
    **{f"only-{name}": ({"objectives": [name]}, "0.88 to 0.97") for name in SETS},
}
"""The settings of each, and the paper's mean over the three classifiers."""

if __name__ == "__main__":
    reader = parser(__doc__, SETS, seeds=1)
    reader.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    arguments, table = reader.parse_args(), []
    classifiers = {
        name: {"data": arguments.data / name} | (WHOLE_ENCODER if name == "affective_text" else {})
        for name in arguments.sets
    }
    for run in arguments.runs:
        settings, theirs = RUNS[run]
        [members] = sweep("mopo", {"classifiers": classifiers} | SIZES[arguments.size] | settings, {}, run, arguments)
        for who, member in members.items():
            cells = (cell(member[name], 1, 2) if name in member else "" for name in (*classifiers, "masked"))
            mean = fmean(member[name]["mean"] for name in classifiers)
            table.append([run, who, *cells, f"{mean:.3f}", theirs * (who == "best")])
    print_table(["Run", "Prompt", *classifiers, "Masked", "Mean", "The paper's mean"], table)
