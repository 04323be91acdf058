"""The `text` method: any texts, code included, evolve against the user's own function."""
