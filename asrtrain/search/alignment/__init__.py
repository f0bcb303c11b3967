"""Forced alignment, of one utterance and of a corpus."""
