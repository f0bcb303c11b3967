"""Graph building, alignment and beam search over a frames x pdfs matrix."""
