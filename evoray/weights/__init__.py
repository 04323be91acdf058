"""Evolving the weights of a text classifier, and the training that it starts from and is compared with."""
