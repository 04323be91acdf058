"""The `prompt` method: the best accuracy for the money."""
