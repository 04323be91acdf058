"""The `prompt` recipe: the best accuracy for the money."""
