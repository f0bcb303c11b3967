"""Pronunciations learned from a lexicon: joint-sequence n-grams (Bisani and Ney, 2008)."""
