"""The beam search, from a graph and scores to a lattice, and the files of its results."""
