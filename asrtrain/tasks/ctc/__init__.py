"""Training with the CTC loss."""
