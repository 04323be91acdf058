"""A toy method: a classifier that maps keywords to labels."""
