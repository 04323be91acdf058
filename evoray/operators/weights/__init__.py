"""Writer for the weights part of a genome, and the strategies that choose their parents and step sizes."""
