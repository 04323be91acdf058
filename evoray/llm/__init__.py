"""Language models: endpoints behind one gateway, and transformers models in this process."""
