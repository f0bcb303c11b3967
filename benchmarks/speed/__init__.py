"""Each stage of asrtrain beside Kaldi's own program. A stage is a module with `rows(bench)`."""
