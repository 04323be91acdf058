"""The commands that are not a search: evaluate, sweep, pretrain, doctor and the dry run's plans."""
