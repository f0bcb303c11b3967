"""HMM topology, the context tree, the transition model and alignment dirs."""
