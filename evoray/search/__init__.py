"""The generation loop and Pareto selection, for any kind of genome."""
