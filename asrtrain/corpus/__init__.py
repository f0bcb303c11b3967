"""Audio, transcripts and data dirs."""
