"""Reading fine-tuned adapters and whole language models as the founders of a search."""
