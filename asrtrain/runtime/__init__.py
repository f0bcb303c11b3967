"""Transcription and forced alignment of audio files with a model folder."""
