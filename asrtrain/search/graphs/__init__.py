"""Transducers as arrays, and the building of decoding graphs."""
