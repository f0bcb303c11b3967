"""Telling speech from pauses by a model's scores alone, at a small share of a search's cost."""

import numpy as np

from asrtrain.decoder.aligner import runs

_MARGIN = 1.0  # in nats: a pause need not quite be the likeliest output
_VOTE = 0.07  # seconds to either side


def speech_spans(
    log_likelihoods: np.ndarray, pause_columns: np.ndarray, step_seconds: float
) -> list[tuple[int, int]]:
    """The (first step, number of steps) of each stretch in which most steps sound like speech."""
    pause = log_likelihoods[:, pause_columns].max(axis=1, initial=-np.inf)
    votes = np.where(log_likelihoods.max(axis=1) > pause + _MARGIN, 1, -1)
    reach = round(_VOTE / step_seconds)
    is_speech = np.convolve(np.pad(votes, reach, "edge"), np.ones(2 * reach + 1), "valid") > 0
    spans = zip(*(ends.tolist() for ends in runs(is_speech)), strict=True)
    return [(first, last + 1 - first) for first, last in spans if is_speech[first]]
