"""Data, network and loss for the training loop, a module or folder for each task."""
