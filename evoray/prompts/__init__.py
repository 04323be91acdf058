"""What the searches for prompts share: the instruction genome, its operators, and the one scorer of rows."""
