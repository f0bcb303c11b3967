"""Gaussian mixture models and their training."""
