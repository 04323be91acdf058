"""A toy method: an evolution strategy that looks for points near both of two corners of a cube."""
