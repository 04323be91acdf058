"""Operators for any text, code included: a model's edits, and merges of edits that each gained."""
