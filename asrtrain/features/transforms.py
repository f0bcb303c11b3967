"""Deltas and cepstra of a frames x dimensions matrix, as Kaldi has them, and its resampling."""

import functools
import math

import numpy as np

_ROUNDING = 1e-6


def add_deltas(matrix: np.ndarray, order: int = 2, window: int = 2) -> np.ndarray:
    """Append time derivatives. Each comes straight from the statics, whose edges are repeated."""
    frames, dim = matrix.shape
    reach = order * window
    if not frames:
        return np.zeros((0, dim * (order + 1)), np.float32)
    padded = matrix.astype(np.float32, copy=False)[
        _clamped(np.arange(-reach, frames + reach), frames)
    ]
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0)
    return (_delta_filters(order, window) @ neighbours.transpose(0, 2, 1)).reshape(frames, -1)


def moving_mean(values: np.ndarray, window: int) -> np.ndarray:
    """Near the ends the window keeps its width, and is off centre."""
    width = min(window, len(values))
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, dtype=np.float64, out=sums[1:])
    means = ((sums[width:] - sums[:-width]) / width).astype(np.float32)
    return means[np.clip(np.arange(len(values)) - width // 2, 0, len(means) - 1)]


def resample(rows: np.ndarray, ratio: float, count: int, first: float = 0.0) -> np.ndarray:
    """`count` rows, `ratio` old rows apart. Each is the old row in which it starts."""
    if ratio == 1 and not first and count <= len(rows):
        return rows[:count]
    starts = first + ratio * np.arange(count) + _ROUNDING
    return rows[np.minimum(starts.astype(np.intp), len(rows) - 1)]


def interpolated(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Rows at fractional positions, each a linear mix of its two neighbours."""
    positions = positions.clip(0, len(rows) - 1)
    before = positions.astype(np.intp)
    shares = (positions - before).astype(rows.dtype)[:, None]
    return (1 - shares) * rows[before] + shares * rows[np.minimum(before + 1, len(rows) - 1)]


def steps_in(frames: float, frames_per_step: float) -> int:
    """How many steps start within these frames."""
    return math.ceil(frames / frames_per_step - _ROUNDING)


def cepstra(log_mel: np.ndarray, num_ceps: int) -> np.ndarray:
    """The first terms of each frame's orthonormal DCT, with no liftering."""
    return log_mel @ dct_matrix(log_mel.shape[1], num_ceps)


@functools.cache
def dct_matrix(num_bins: int, num_ceps: int) -> np.ndarray:
    angles = np.outer(np.arange(num_bins) + 0.5, np.arange(num_ceps)) * np.pi / num_bins
    matrix = np.sqrt(2 / num_bins) * np.cos(angles)
    matrix[:, 0] /= np.sqrt(2)
    return matrix.astype(np.float32)


def _clamped(rows: np.ndarray, frames: int) -> np.ndarray:
    return np.minimum(np.maximum(rows, 0), frames - 1)


@functools.cache
def _delta_filters(order: int, window: int) -> np.ndarray:
    """A row of taps for each derivative, all padded to one length."""
    slope = np.arange(-window, window + 1)
    filters = [np.ones(1)]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], slope / (slope @ slope)))
    padded = [np.pad(taps, order * window - len(taps) // 2) for taps in filters]
    return np.array(padded, np.float32)
