"""Evaluators score a genome on examples: a prompt, a pipeline, a classifier or a language model's weights."""
