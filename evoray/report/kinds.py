"""The module that presents each method's front. All have `table`, `verdict` and `best_values`."""

from evoray.report import instructions, models, texts

KINDS = {"instoptima": instructions, "mopo": texts, "ega": models, "weights": models}
