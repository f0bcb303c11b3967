"""Kaldi's archives, indexes, specifiers and symbol tables."""
