"""Cutting a stream of samples into frames, and taking their spectra."""

import threading
from collections.abc import Iterable, Iterator

import numpy as np

from asrtrain.base.compiled import vector_kernel
from asrtrain.base.errors import UserError
from asrtrain.features.fft import LANES, PowerSpectra
from asrtrain.features.options import SpectralOptions


class Framer:
    def __init__(self, options: SpectralOptions) -> None:
        self._options = options
        self._length, self._shift = options.frame_samples, options.shift_samples
        if self._length < 2 or self._shift < 1:
            raise UserError(
                f"--frame-length {options.frame_length:g} or --frame-shift {options.frame_shift:g} "
                f"is too short at {options.sample_rate} Hz. Give them in milliseconds."
            )
        self._first_start = 0 if options.snip_edges else self._shift // 2 - self._length // 2
        self._window = _window(options).astype(np.float32)
        power_of_two = 1 << (self._length - 1).bit_length()
        self.fft_size = power_of_two if options.round_to_power_of_two else self._length
        self._power_spectra = PowerSpectra(self.fft_size)
        self._per_thread = threading.local()

    def spans(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Regroup blocks of samples into overlapping spans, each a whole number of frames."""
        held = np.zeros(0, np.float32)
        seen = done = 0
        for block in blocks:
            held = np.concatenate([held, block]) if len(held) else block
            seen += len(block)
            ready = (seen - self._start(0) - self._length) // self._shift + 1
            if ready > done:
                yield self._span(held, seen, done, ready)
                done = ready
            # Mirroring the end can reach back to before the next frame's start.
            held = held[-2 * self._length :].copy()
        total = done if self._options.snip_edges else (seen + self._shift // 2) // self._shift
        if total > done:
            yield self._span(held, seen, done, total)

    def spectra(self, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Power spectra in groups, as `PowerSpectra` gives them, and each frame's energy."""
        options = self._options
        count = (len(span) - self._length) // self._shift + 1
        groups = self._buffer(count + -count % LANES)
        frames = groups[:count]
        emphasis = np.float32(options.preemphasis_coefficient)
        energies = _fill(
            frames, span, self._shift, self._window, options.remove_dc_offset, emphasis
        )
        if not options.raw_energy:
            energies = np.einsum("tn,tn->t", frames, frames)
        return self._power_spectra(groups), energies

    def _buffer(self, count: int) -> np.ndarray:
        """Reused, because faulting in fresh pages would cost more than the arithmetic."""
        own = self._per_thread
        if len(getattr(own, "frames", ())) < count:
            own.frames = np.zeros((count, self.fft_size), np.float32)
        return own.frames[:count]

    def _start(self, frame: int) -> int:
        return self._first_start + frame * self._shift

    def _span(self, held: np.ndarray, seen: int, first_frame: int, end_frame: int) -> np.ndarray:
        start, end = self._start(first_frame), self._start(end_frame - 1) + self._length
        origin = seen - len(held)
        if start >= 0 and end <= seen:
            return held[start - origin : end - origin]
        positions = np.arange(start, end) % (2 * seen)
        return held[np.minimum(positions, 2 * seen - 1 - positions) - origin]


def _window(options: SpectralOptions) -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, options.frame_samples)
    hann = 0.5 - 0.5 * np.cos(angle)
    windows = {
        "povey": hann**0.85,
        "hamming": 0.54 - 0.46 * np.cos(angle),
        "hanning": hann,
        "rectangular": np.ones_like(angle),
        "sine": np.sin(angle / 2),
        "blackman": hann + (0.5 - options.blackman_coeff) * (np.cos(2 * angle) - 1),
    }
    return windows[options.window_type]


@vector_kernel
def _fill(
    frames: np.ndarray,
    span: np.ndarray,
    shift: int,
    window: np.ndarray,
    remove_mean: bool,
    emphasis: np.float32,
) -> np.ndarray:
    length = len(window)
    energies = np.empty(len(frames), np.float32)
    centred = np.empty(length + 1, np.float32)  # after a copy of its first sample
    for index in range(len(frames)):
        samples, frame = span[index * shift : index * shift + length], frames[index]
        total = energy = np.float32(0)
        for n in range(length):
            total += samples[n]
        mean = total / np.float32(length) if remove_mean else np.float32(0)
        for n in range(length):
            value = samples[n] - mean
            centred[n + 1] = value
            energy += value * value
        centred[0] = centred[1]
        for n in range(length):
            frame[n] = (centred[n + 1] - emphasis * centred[n]) * window[n]
        energies[index] = energy
    return energies
