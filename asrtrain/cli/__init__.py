"""The asrtrain program."""
