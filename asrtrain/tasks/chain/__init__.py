"""LF-MMI, as in Kaldi's chain models: its graphs, forward-backward, loss and task."""
