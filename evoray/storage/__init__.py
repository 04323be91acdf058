"""The run folder: its spec, its journal, its weights and its result."""
