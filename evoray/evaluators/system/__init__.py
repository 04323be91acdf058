"""Scoring a whole system: its local stages, the models that it asks, and which rows reach which."""
