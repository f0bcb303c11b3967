"""Errors, logs, safe files and options: what every other package stands on."""
