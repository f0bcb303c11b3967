"""Features of audio that arrives a little at a time, as Kaldi's OnlineFbank gives them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrtrain.features.dither import dithered
from asrtrain.features.extractor import OnlineFraming
from asrtrain.features.gain import LEAST_LEVEL

_AS_ZERO = 0.5  # in steps of a 16-bit sample


class OnlineFeatures:
    """Quiet audio gets less dither, where a file would be amplified.

    After CMVN that comes to the same, and it needs no knowledge of the audio to come.
    """

    def __init__(self, framing: OnlineFraming) -> None:
        self._framing, self._extractor = framing, framing.options.extractor()
        self._held = np.zeros(0, np.float32)
        self._position, self._loudest = 0, 0.0

    def restart(self) -> None:
        """The next samples do not follow on from the last."""
        self._held = self._held[:0]

    def accept(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frames that these mono samples complete, and which of them are digital silence."""
        _, length, shift, dither = self._framing
        held = np.concatenate([self._held, samples])
        if len(held) < length:
            self._held = held
            return np.zeros((0, self._extractor.dim), np.float32), np.zeros(0, bool)
        deviations = sliding_window_view(held, length)[::shift].std(axis=1)
        self._loudest = max(self._loudest, float(deviations.max()))
        quietness = min(1.0, self._loudest / LEAST_LEVEL) or 1.0
        noise = dithered(np.zeros_like(held), dither, 0, self._position) if dither else 0.0
        features = self._extractor(held + quietness * noise, "")
        self._held = held[len(features) * shift :]
        self._position += len(held) - len(self._held)
        return features, deviations < _AS_ZERO * quietness
