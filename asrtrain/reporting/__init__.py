"""One self-contained HTML page about experiments. Nothing here imports torch."""
