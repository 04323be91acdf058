"""InstOptima's Tables 1 to 3 for Flan-T5-small. Started again, it continues.

    python benchmarks/papers/instoptima.py DATA OUT

DATA has a folder for each data set. The small size searches zero-shot, and fine-tunes only what it reports.
"""

from sweeping import cell, parser, print_table, sweep

PAPER = {
    "laptop14": (84.9, 82.5, 53.8, 84.4),
    "restaurant14": (84.9, 82.3, 19.2, 83.7),
    "sst2": (89.7, 88.7, 86.9, 89.6),
    "agnews": (90.2, 82.9, 74.3, 86.7),
    "snli": (69.1, 50.8, 37.9, 69.8),
    "mnli": (57.4, 40.6, 37.3, 57.3),
    "gigaword": (33.7, 32.9, 30.8, None),
}
"""InstOptima, RanInstruct, NoInstruct and InstOptima-N: accuracy, and for gigaword ROUGE-1."""
MEMBERS = ("best", "RanInstruct", "NoInstruct")
SMALL = {"population": 6, "generations": 3, "finetune": "recommended"}
SMALL |= {"data.limit": {"train": 256, "validation": 96, "test": 300}, "training.epochs": 2}
SMALL |= {"training.learning_rate": 3e-4}
"""The rate is 6 times the paper's, since there is a sixth of its steps."""

if __name__ == "__main__":
    reader = parser(__doc__, list(PAPER), seeds=1)
    reader.add_argument("--ablation", nargs="*", default=["laptop14", "snli"], help="sets to run without guidance too")
    arguments, main, ablation = reader.parse_args(), [], []
    for name in arguments.sets:
        settings = {"data.path": arguments.data / name} | (SMALL if arguments.size == "small" else {})
        metric = "rouge1" if name == "gigaword" else "accuracy"
        [guided] = sweep("instoptima", settings | {"baselines": MEMBERS[1:]}, {}, name, arguments)
        pairs = (f"{cell(guided[who][metric])} ({theirs})" for who, theirs in zip(MEMBERS, PAPER[name], strict=False))
        main.append([name, *pairs, cell(guided["start"][metric])])
        if name in arguments.ablation:
            [blind] = sweep("instoptima", settings | {"guidance": False}, {}, f"{name}-unguided", arguments)
            for title, members, theirs in (("yes", guided, PAPER[name][0]), ("no", blind, PAPER[name][3])):
                best = members["best"]
                others = (cell(best[objective], 1, 0) for objective in ("length", "perplexity"))
                ablation.append([name, title, f"{cell(best[metric])} ({theirs})", *others])
    print_table(["Set", "InstOptima (paper)", "RanInstruct (paper)", "NoInstruct (paper)", "The start"], main)
    print_table(["Set", "Guidance", "Accuracy (paper)", "Length", "Perplexity"], ablation)
