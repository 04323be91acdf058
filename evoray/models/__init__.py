"""Loading transformers models in this process, decoding with them, and training them."""

from importlib import import_module

from evoray.runtime.collector import lasting_objects

with lasting_objects():
    import_module("transformers.modeling_utils")
