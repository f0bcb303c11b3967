"""Training on frame labels with cross-entropy."""
