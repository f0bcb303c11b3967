"""Power spectra of many frames at once, with one frame in each lane of the CPU's vectors.

They are a filterbank's largest cost, and take twice as long with numpy's FFT.
"""

import numpy as np

from asrtrain.base.compiled import vector_kernel

LANES = 16
# Indices are unsigned, since a test for negative ones would keep the loops from being vectorised.
_u = np.uint64
_IMAGINARY, _POINT = _u(LANES), _u(2 * LANES)  # a point is its real lanes, then its imaginary ones


class PowerSpectra:
    """Pairs of samples become complex points, for a radix-4 FFT of constant geometry (Pease's)."""

    def __init__(self, size: int) -> None:
        self._by_numpy = size < 8 or size.bit_count() > 1
        passes = ((size // 2).bit_length()) // 2
        points = 4**passes  # or twice as many as needed, and then every other bin is wanted
        turns = np.exp(-1j * np.pi * np.arange(2 * points) / points).astype(np.complex64)
        self._turns = turns.view(np.float32).reshape(-1, 2)
        # The result's indices have their digits reversed.
        self._places = np.arange(points, dtype=_u).reshape([4] * passes).T.ravel() * _POINT

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """[groups * LANES, size] becomes [groups, size / 2, LANES], without the Nyquist bin."""
        if not self._by_numpy:
            return _powers(frames, self._turns, self._places)
        powers = np.square(np.abs(np.fft.rfft(frames)[:, : frames.shape[1] // 2]))
        return powers.reshape(-1, LANES, powers.shape[1]).transpose(0, 2, 1).copy()


@vector_kernel
def _powers(frames: np.ndarray, turns: np.ndarray, places: np.ndarray) -> np.ndarray:
    points, size = len(places), frames.shape[1]
    powers = np.empty((len(frames) // LANES, size // 2, LANES), np.float32)
    values = np.empty(points * 2 * LANES, np.float32)
    spare = np.empty(points * 2 * LANES, np.float32)
    for group in range(len(powers)):
        for sample in range(size):
            for lane in range(LANES):
                values[_u(sample * LANES + lane)] = frames[_u(group * LANES + lane), _u(sample)]
        for index in range(size * LANES, len(values)):
            values[_u(index)] = 0
        done = 1
        while done < points:
            _butterflies(values, spare, turns, done)
            values, spare, done = spare, values, 4 * done
        _untangle(values, turns, places, powers[group])
    return powers


@vector_kernel
def _butterflies(source: np.ndarray, target: np.ndarray, turns: np.ndarray, done: int) -> None:
    """One pass, which splits each of `done` transforms into four."""
    quarter = _u(len(source) // 4)
    for point in range(len(turns) // 8):
        turn = 2 * (point & -done)
        cos1, sin1 = turns[turn, 0], turns[turn, 1]
        cos2, sin2 = turns[2 * turn, 0], turns[2 * turn, 1]
        cos3, sin3 = turns[3 * turn, 0], turns[3 * turn, 1]
        for lane in range(LANES):
            a = _u(point) * _POINT + _u(lane)
            b, c, d = a + quarter, a + _u(2) * quarter, a + _u(3) * quarter
            ar, br, cr, dr = source[a], source[b], source[c], source[d]
            ai, bi = source[a + _IMAGINARY], source[b + _IMAGINARY]
            ci, di = source[c + _IMAGINARY], source[d + _IMAGINARY]
            r1, i1 = (ar - cr) + (bi - di), (ai - ci) - (br - dr)
            r2, i2 = (ar + cr) - (br + dr), (ai + ci) - (bi + di)
            r3, i3 = (ar - cr) - (bi - di), (ai - ci) + (br - dr)
            to = _u(4 * point) * _POINT + _u(lane)
            target[to] = (ar + cr) + (br + dr)
            target[to + _u(LANES)] = (ai + ci) + (bi + di)
            target[to + _u(2 * LANES)] = r1 * cos1 - i1 * sin1
            target[to + _u(3 * LANES)] = r1 * sin1 + i1 * cos1
            target[to + _u(4 * LANES)] = r2 * cos2 - i2 * sin2
            target[to + _u(5 * LANES)] = r2 * sin2 + i2 * cos2
            target[to + _u(6 * LANES)] = r3 * cos3 - i3 * sin3
            target[to + _u(7 * LANES)] = r3 * sin3 + i3 * cos3


@vector_kernel
def _untangle(values: np.ndarray, turns: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """A bin and its mirror give the spectra of the even and the odd samples, and so of all."""
    step = len(places) // len(out)
    for row in range(len(out)):
        own, mirror = places[row * step], places[-row * step]
        cos, sin = turns[row * step, 0], turns[row * step, 1]
        for lane in range(LANES):
            a, b = own + _u(lane), mirror + _u(lane)
            ar, ai, br, bi = values[a], values[a + _IMAGINARY], values[b], values[b + _IMAGINARY]
            real = (ar + br) + (ai + bi) * cos + (ar - br) * sin
            imaginary = (ai - bi) + (ai + bi) * sin - (ar - br) * cos
            out[_u(row), _u(lane)] = np.float32(0.25) * (real * real + imaginary * imaginary)
