"""A model folder's network, scoring frames for which there are no speaker statistics."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asrtrain.loading import front_end
from asrtrain.model.folder import NETWORK, ModelSettings
from asrtrain.model.priors import log_priors
from asrtrain.nnet.device import choose_device
from asrtrain.nnet.scorer import NetworkScorer

# In frames.
_NEIGHBOURHOOD = 150  # to either side
_BLOCK, _BLOCK_CONTEXT = 3000, 100


class Acoustics:
    def __init__(self, model: Path, settings: ModelSettings, device: str) -> None:
        self._scorer = NetworkScorer(model / NETWORK, choose_device(device))
        self._front_end = self._scorer.spec.front_end
        self._subtracts_mean = settings.features.subtract_mean

    def score_phrase(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """Log-likelihoods, a block at a time, of frames normalised as a lone utterance is."""
        if self._subtracts_mean:
            features = features - features.mean(axis=0)
        return self._blocks(front_end.normalise(features, self._front_end, speaker_stats=None))

    def score_roughly(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The same before the phrases are known: each frame is normalised by its neighbours."""
        normalises = self._front_end.cmvn != "none"
        if normalises or self._subtracts_mean:
            features = features - _moving_mean(features)
        if normalises and self._front_end.norm_vars:
            features = features / np.sqrt(_moving_mean(np.square(features)) + 1e-10)
        return self._blocks(features)

    def _blocks(self, normalised: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(normalised), _BLOCK):
            first = max(0, start - _BLOCK_CONTEXT)
            rows = normalised[first : start + _BLOCK + _BLOCK_CONTEXT]
            inputs = front_end.with_deltas(rows, self._front_end)
            scores = self._scorer.outputs(inputs, "this audio") - log_priors(self._scorer.counts)
            yield scores[start - first :][:_BLOCK]


def _moving_mean(values: np.ndarray) -> np.ndarray:
    """Near the ends the window keeps its width, and is off centre."""
    width = min(2 * _NEIGHBOURHOOD, len(values))
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, dtype=np.float64, out=sums[1:])
    means = ((sums[width:] - sums[:-width]) / width).astype(np.float32)
    return means[np.clip(np.arange(len(values)) - width // 2, 0, len(means) - 1)]
