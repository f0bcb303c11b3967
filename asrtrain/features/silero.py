"""Silero's neural VAD, which tells speech from music, tones and other changing sounds."""

import functools
from collections import deque
from collections.abc import Iterable, Iterator
from importlib.metadata import distribution
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from asrtrain.base.onnx_runtime import open_session
from asrtrain.corpus.audio_file import INT16_SCALE

_RATE, _HOP, _CONTEXT = 16000, 512, 64  # as the network was trained
_MOST_HOPS = 512  # in one call, which bounds its memory
_SURE, _LEAST_HOPS = 0.5, 3  # speech is so many frames in a row with a chance above that
_SOFT, _MOST_GAIN, _RECOVERY = -36, 40, 10  # in dB of full scale, dB, and dB a second
_MARGIN = 0.5  # seconds to either side of speech that count as speech too


class SileroVad:
    """Listens to one recording on its way to the feature extractor."""

    def __init__(self, sample_rate: int) -> None:
        self._resampler = soxr.ResampleStream(sample_rate, _RATE, 1)
        self._held = np.zeros(_CONTEXT, np.float32)
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._peak = -np.inf
        self._hops = self._run = 0
        self._times: deque[float] = deque()  # of the speech that has yet to be asked about

    def listen(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Passes on mono samples on the int16 scale."""
        for block in chain(blocks, [None]):
            self._times.extend(self.speech_times(block))
            if block is not None:
                yield block

    def speech_times(self, block: np.ndarray | None) -> list[float]:
        """The moments of speech that the recording's next block shows. None ends it."""
        times = []
        for chance in self._chances(block):
            self._hops, self._run = self._hops + 1, self._run + 1 if chance > _SURE else 0
            if self._run >= _LEAST_HOPS:
                times.append((self._hops - _LEAST_HOPS / 2) * _HOP / _RATE)
        return times

    def hears(self, blocks: Iterable[np.ndarray]) -> bool:
        """Whether there is any speech in them."""
        return any(self._times for _ in self.listen(blocks)) or bool(self._times)

    def is_speech(self, times: np.ndarray) -> np.ndarray:
        """The times rise from call to call, and stay a second behind a recording that goes on."""
        while len(times) and self._times and self._times[0] < times[0] - _MARGIN:
            self._times.popleft()
        heard = np.array(self._times)
        return heard.searchsorted(times - _MARGIN) < heard.searchsorted(times + _MARGIN)

    def _chances(self, samples: np.ndarray | None) -> np.ndarray:
        """Of speech, in each frame that these samples complete. None ends the recording."""
        last = samples is None
        samples = np.zeros(0) if samples is None else samples
        scaled = self._resampler.resample_chunk((samples / INT16_SCALE).astype(np.float32), last)
        held = np.concatenate([self._held, scaled, np.zeros(last * _HOP, np.float32)])
        starts = np.arange(0, len(held) - _CONTEXT - _HOP + 1, _HOP)
        self._held, chances = held[len(starts) * _HOP :], [np.zeros(0, np.float32)]
        for first in range(0, len(starts), _MOST_HOPS):
            frames = held[starts[first : first + _MOST_HOPS, None] + np.arange(_CONTEXT + _HOP)]
            inputs = {"input": self._amplified(frames), "h": self._state[0], "c": self._state[1]}
            found, *self._state = _network().run(["speech_probs", "hn", "cn"], inputs)
            chances.append(found.ravel())
        return np.concatenate(chances)

    def _amplified(self, frames: np.ndarray) -> np.ndarray:
        """The network misses very soft speech. The gain drops at once, and recovers slowly."""
        fall = _RECOVERY * _HOP / _RATE * np.arange(1, len(frames) + 1)
        levels = 20 * np.log10(frames.std(axis=1) + 1e-10) + fall
        peaks = np.maximum.accumulate(np.maximum(levels, self._peak)) - fall
        self._peak = float(peaks[-1])
        gains = 10 ** (np.clip(_SOFT - peaks, 0, _MOST_GAIN) / 20)
        return frames * gains[:, None].astype(np.float32)


@functools.cache
def _network() -> Any:
    """Importing silero_vad would import torch, and leave it with one thread."""
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    return open_session(Path(str(path)))
