"""Word lattices: Kaldi's format, best paths, n-best lists and weight search."""
