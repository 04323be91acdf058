"""Loading transformers models in this process, decoding with them, and training them."""
