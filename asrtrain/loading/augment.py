"""Random changes to an utterance's features that leave its words as they were.

They are drawn apart from being applied, since a GPU applies them itself (`nnet/augmenting.py`).
"""

from typing import NamedTuple

import numpy as np

from asrtrain.loading.options import AugmentOptions


class Distortion(NamedTuple):
    """Where each new frame and bin is read from, between two old ones, and which are masked."""

    frames: np.ndarray
    bins: np.ndarray
    masked_frames: np.ndarray
    masked_bins: np.ndarray


def stretched_lengths(
    lengths: np.ndarray, options: AugmentOptions, rng: np.random.Generator
) -> np.ndarray:
    factors = 1 + rng.uniform(-options.time_stretch, options.time_stretch, len(lengths))
    return np.maximum(1, np.rint(lengths * factors)).astype(np.int64)


def draw(
    shape: tuple[int, int],
    new_length: int,
    options: AugmentOptions,
    rng: np.random.Generator,
    spectral: bool,
) -> Distortion:
    """Only `spectral` features are changed along frequency."""
    length, bins = shape
    warped = spectral and options.frequency_warp
    distortion = Distortion(
        np.linspace(0, length - 1, new_length),
        _warp(bins, options, rng) if warped else np.arange(bins, dtype=float),
        np.zeros(new_length, bool),
        np.zeros(bins, bool),
    )
    for _ in range(rng.poisson(options.time_masks * new_length / 100)):
        _mask_run(distortion.masked_frames, min(options.time_mask_frames, new_length // 4), rng)
    for _ in range(options.frequency_masks if spectral else 0):
        _mask_run(distortion.masked_bins, round(options.frequency_mask_width * bins), rng)
    return distortion


def distorted(inputs: np.ndarray, distortion: Distortion) -> np.ndarray:
    """Masks take the utterance's mean. Columns past the bins are streams, and only stretched."""
    inputs = _interpolate_rows(inputs, distortion.frames)
    features = inputs[:, : len(distortion.bins)]
    features[:] = _interpolate_rows(features.T, distortion.bins).T
    mean = features.mean(axis=0)
    features[distortion.masked_frames] = mean
    features[:, distortion.masked_bins] = mean[distortion.masked_bins]
    return inputs


def _warp(bins: int, options: AugmentOptions, rng: np.random.Generator) -> np.ndarray:
    """Move the spectrum as another vocal tract would: low, middle and high bins each their way."""
    overall, local = rng.uniform(-1, 1), rng.uniform(-0.5, 0.5, 4)
    knots = np.clip(overall + local, -1, 1) * options.frequency_warp * bins
    positions = np.arange(bins)
    shifts = np.interp(positions, np.linspace(0, bins - 1, len(knots)), knots)
    return np.clip(positions + shifts, 0, bins - 1)


def _mask_run(masked: np.ndarray, longest: int, rng: np.random.Generator) -> None:
    length = rng.integers(longest + 1)
    start = rng.integers(len(masked) - length + 1)
    masked[start : start + length] = True


def _interpolate_rows(matrix: np.ndarray, positions: np.ndarray) -> np.ndarray:
    below = positions.astype(np.intp)
    above = np.minimum(below + 1, len(matrix) - 1)
    fraction = (positions - below).astype(np.float32)[:, None]
    return matrix[below] * (1 - fraction) + matrix[above] * fraction
