"""Using a trained model: its folder, transcription and forced alignment."""
