"""Job arrays, run in this process or by a run.pl-style runner."""
