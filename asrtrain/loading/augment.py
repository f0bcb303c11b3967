"""Random changes to an utterance's features that leave its words as they were."""

import numpy as np

from asrtrain.loading.options import AugmentOptions


def stretched_lengths(
    lengths: np.ndarray, options: AugmentOptions, rng: np.random.Generator
) -> np.ndarray:
    factors = 1 + rng.uniform(-options.time_stretch, options.time_stretch, len(lengths))
    return np.maximum(1, np.rint(lengths * factors)).astype(np.int64)


def nearest_frames(length: int, new_length: int) -> np.ndarray:
    """For each frame after a stretch, the original frame whose label it takes."""
    return np.rint(np.linspace(0, length - 1, new_length)).astype(np.intp)


def stretch(features: np.ndarray, new_length: int) -> np.ndarray:
    if new_length == len(features):
        return features
    return _interpolate_rows(features, np.linspace(0, len(features) - 1, new_length))


def warp_frequency(
    features: np.ndarray, options: AugmentOptions, rng: np.random.Generator
) -> np.ndarray:
    """Move the spectrum as another vocal tract would: low, middle and high bins each their way."""
    bins = features.shape[1]
    overall, local = rng.uniform(-1, 1), rng.uniform(-0.5, 0.5, 4)
    knots = np.clip(overall + local, -1, 1) * options.frequency_warp * bins
    positions = np.arange(bins)
    shifts = np.interp(positions, np.linspace(0, bins - 1, len(knots)), knots)
    warped = _interpolate_rows(features.T, np.clip(positions + shifts, 0, bins - 1)).T
    return np.ascontiguousarray(warped)


def mask(
    features: np.ndarray, options: AugmentOptions, rng: np.random.Generator, spectral: bool
) -> np.ndarray:
    """Replace some runs of frames, and of bins if `spectral`, by the utterance's mean."""
    frames, bins = features.shape
    mean = features.mean(axis=0)
    masked = features.copy()
    for _ in range(rng.poisson(options.time_masks * frames / 100)):
        masked[_random_run(frames, min(options.time_mask_frames, frames // 4), rng)] = mean
    for _ in range(options.frequency_masks if spectral else 0):
        run = _random_run(bins, round(options.frequency_mask_width * bins), rng)
        masked[:, run] = mean[run]
    return masked


def _random_run(size: int, longest: int, rng: np.random.Generator) -> slice:
    length = rng.integers(longest + 1)
    start = rng.integers(size - length + 1)
    return slice(start, start + length)


def _interpolate_rows(matrix: np.ndarray, positions: np.ndarray) -> np.ndarray:
    below = positions.astype(np.intp)
    above = np.minimum(below + 1, len(matrix) - 1)
    fraction = (positions - below).astype(np.float32)[:, None]
    return matrix[below] * (1 - fraction) + matrix[above] * fraction
