"""The `custom` method: a search over the user's own kind of genome."""
