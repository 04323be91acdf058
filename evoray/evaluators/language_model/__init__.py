"""Evaluating a language model's weights, as an adapter or a merge, together with a prompt."""
