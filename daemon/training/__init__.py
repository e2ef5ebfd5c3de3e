"""Training of one-shot models."""
