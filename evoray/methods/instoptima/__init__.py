"""InstOptima (Yang and Li, 2023): instructions against performance, length and perplexity."""
