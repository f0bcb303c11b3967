"""Data, network and loss for the training loop, a folder for each task."""
