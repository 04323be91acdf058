"""Writer make a child from parents. Each changes one part of a genome, and works with any method."""
