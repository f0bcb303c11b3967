"""Data, network and loss for the training loop, a module for each task."""
