"""`auto`: a search over whole systems, each a prompt with the stages around it."""
