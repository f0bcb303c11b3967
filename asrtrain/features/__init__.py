"""Filterbanks, MFCCs and their normalisation."""
