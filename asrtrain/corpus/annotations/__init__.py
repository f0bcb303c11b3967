"""Files of timed labels: Praat's, ELAN's, subtitles and label tracks."""
