"""What several methods share. No method imports another."""
