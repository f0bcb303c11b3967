"""Chunk plans, background reading and augmentation, in numpy."""
