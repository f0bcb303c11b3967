"""FSTs: the lexicon L, the grammar G, the HMMs H, and training graphs."""
