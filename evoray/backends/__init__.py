"""The ways to reach a language model: an endpoint, a managed server or an embedded model, behind one gateway."""
