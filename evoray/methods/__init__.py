"""The registry of methods. Each is a package here, whose `definition.py` hands the engine one `DEFINITION`."""

METHODS = ("auto", "prompt", "text", "instoptima", "mopo", "ega", "weights", "adapter", "custom")
DEFAULT_METHOD = "instoptima"
