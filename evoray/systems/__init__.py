"""The stages of a whole system at inference time. An export of `auto` holds a copy of this package."""
