"""The `weights` method: our own search for a classifier's weights. EGA builds on this package."""
