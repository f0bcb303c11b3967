"""Error rates and where the errors are."""
