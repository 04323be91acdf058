"""Ray: starting it, placing actors on it and calling them. No other package imports it."""
