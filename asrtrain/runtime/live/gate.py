"""A VAD that cannot look ahead: which hops of a stream lie near speech."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrtrain.features.online import OnlineFeatures
from asrtrain.features.options import FbankOptions
from asrtrain.features.silero import SileroVad
from asrtrain.features.vad import BANDS, LEAST_CHANGE
from asrtrain.runtime.live.hops import HOP

_SMOOTHING, _COMPARED = 7, 20  # frames of 10 ms
_BEFORE, _AFTER = 0.6, 0.5  # seconds kept around speech. It is noticed about 0.1 s late.


class Hop(NamedTuple):
    first: int  # its first sample's number in the stream
    samples: np.ndarray

    @property
    def end(self) -> int:
        return self.first + len(self.samples)


class SpeechGate:
    """Speech changes some band's level by 6 dB, and Silero's VAD, if it is used, agrees."""

    def __init__(self, sample_rate: int, silero_vad: bool) -> None:
        self._rate = sample_rate
        self._meter = OnlineFeatures(FbankOptions(sample_rate, num_mel_bins=BANDS).online())
        self._silero = SileroVad(sample_rate) if silero_vad else None
        self._levels = np.zeros((0, BANDS), np.float32)
        self._waiting = deque[Hop](maxlen=round(_BEFORE / HOP) + 1)
        self._changed_at = self._heard_at = -math.inf
        self.samples = 0

    def accept(self, samples: np.ndarray) -> list[Hop]:
        """Nothing in a pause. When speech begins, the hops that led up to it come too."""
        self._waiting.append(Hop(self.samples, samples))
        self.samples += len(samples)
        now = self.samples / self._rate
        if self._changes(samples):
            self._changed_at = now
        times = self._silero.speech_times(samples) if self._silero else [now]
        self._heard_at = max(times, default=self._heard_at)
        if now - min(self._changed_at, self._heard_at) > _AFTER + HOP / 2:
            return []
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def _changes(self, samples: np.ndarray) -> bool:
        levels, _ = self._meter.accept(samples)
        self._levels = np.concatenate([self._levels, levels])[-_COMPARED - _SMOOTHING :]
        if len(self._levels) < _SMOOTHING:
            return False
        smooth = sliding_window_view(self._levels, _SMOOTHING, axis=0).mean(axis=-1)
        return bool(np.ptp(smooth, axis=0).max() > LEAST_CHANGE)
