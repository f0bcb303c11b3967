"""Word lattices: their files, best paths, n-best lists and weight sweeps."""
