"""Writer for the text parts of a genome: plain edits, and rewrites by a language model."""
