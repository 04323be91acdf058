"""The run folder: its spec, its journal and its result."""
