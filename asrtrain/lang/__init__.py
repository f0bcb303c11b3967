"""Lexicons, phone sets and lang dirs."""
