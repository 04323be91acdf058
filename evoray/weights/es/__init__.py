"""Evolution strategies: steps that need only forward passes. docs/methods/es.md has the equations."""
