"""CTC tokens as a model's units."""
