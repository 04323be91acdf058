"""Evaluating a prompt: asking the task model or the user's pipeline, and grading the replies."""
