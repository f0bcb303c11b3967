"""The recurrent language model, and rescoring with it."""
