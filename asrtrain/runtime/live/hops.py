"""Blocks of any size, type and rate in, and the same hops of audio out however they were cut."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import ArrayLike

from asrtrain.base.errors import UserError, counted
from asrtrain.corpus.audio_file import mix_down
from asrtrain.runtime.audio_inputs import as_matrix, check_sample_rate, on_int16_scale

HOP = 0.1  # seconds. All later work is done a hop at a time, so no block size can change it.
_USUAL_CHANNELS = 8


class Hops:
    """A hop is mono, on the int16 scale and at `new_rate`. Resampling makes its length vary."""

    def __init__(self, sample_rate: float, new_rate: int) -> None:
        check_sample_rate(sample_rate)
        self._rate, self._size = sample_rate, round(HOP * sample_rate)
        same = sample_rate == new_rate
        self._resampler = None if same else soxr.ResampleStream(float(sample_rate), new_rate, 1)
        self._held: np.ndarray | None = None  # samples x channels
        self._channels_first: bool | None = None
        self._samples = 0

    @property
    def seconds(self) -> float:
        return float(self._samples / self._rate)

    def accept(self, block: ArrayLike) -> Iterator[np.ndarray]:
        """A block that is refused changes nothing."""
        if (samples := self._checked(block)) is None:
            return iter(())
        self._samples += len(samples)
        if self._held is not None:
            samples = np.concatenate([self._held, samples])
        end = len(samples) // self._size * self._size
        self._held = samples[end:].copy()
        return (self._hop(samples[at : at + self._size]) for at in range(0, end, self._size))

    def finish(self) -> np.ndarray:
        return self._hop(np.zeros((0, 1), np.float32) if self._held is None else self._held, True)

    def _hop(self, samples: np.ndarray, last: bool = False) -> np.ndarray:
        mono = np.array(mix_down(np.ascontiguousarray(samples)))
        return self._resampler.resample_chunk(mono, last) if self._resampler else mono

    def _checked(self, block: ArrayLike) -> np.ndarray | None:
        if isinstance(block, bytes | bytearray) or (
            isinstance(block, memoryview) and block.format == "B"
        ):
            raise UserError(
                "Bytes do not say what kind of samples they hold. "
                "For 16-bit mono, pass numpy.frombuffer(block, numpy.int16)."
            )
        try:
            array = np.asarray(block)
        except ValueError:
            raise UserError("The rows of a block differ in length. Pass an array.") from None
        if array.size == 0:
            return None
        matrix, channels_first = as_matrix(array), self._channels_first
        if array.ndim == 2:
            if channels_first is None:  # a later block may have fewer samples than channels
                channels_first = matrix.shape[1] > max(len(matrix), _USUAL_CHANNELS)
            matrix = matrix.T if channels_first else matrix
        if self._held is not None and matrix.shape[1] != self._held.shape[1]:
            raise UserError(
                f"This stream began with {counted(self._held.shape[1], 'channel')}, which a block "
                f"of shape {array.shape} does not have. Pass every block as [samples, channels]."
            )
        samples = on_int16_scale(matrix)
        self._channels_first = channels_first
        return samples
