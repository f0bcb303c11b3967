"""Networks and their input side."""
