"""EGA (Sanchez Carmona et al., 2024): a genetic algorithm over all weights of a small encoder."""
