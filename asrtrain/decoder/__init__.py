"""Viterbi alignment and beam search."""
