"""The module that presents each method's front. All have `table`, `verdict` and `best_values`."""

from evoray.report import genomes, instructions, models, prices, texts

KINDS = {
    "prompt": prices,
    "instoptima": instructions,
    "mopo": texts,
    "ega": models,
    "weights": models,
    "custom": genomes,
}
