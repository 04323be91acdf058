"""The `weights` recipe for a language model: adapters over one frozen base, or merges of fine-tuned ones."""
