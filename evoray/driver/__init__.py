"""The driver: it wires the other packages into one run."""
