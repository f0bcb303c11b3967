"""SpecAugment: time stretch, frequency warp, and masks along time and frequency.

The parameters are drawn apart from being applied, so that a GPU can apply a whole chunk's at once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from asrtrain.loading.options import AugmentOptions

# The options count frames of this length, in seconds, whatever the features' own frame shift.
_OPTION_FRAME_SHIFT = 0.01


class SpecAugmentParams(NamedTuple):
    """The fractional source position of each output frame and bin, and which are masked.

    For a chunk, the utterances' frames lie end to end, and each utterance has a row of bins.
    """

    frames: np.ndarray
    bins: np.ndarray
    masked_frames: np.ndarray
    masked_bins: np.ndarray


class ArrayOps(NamedTuple):
    """What `spec_augment` needs of an array library. By default, numpy's for one utterance."""

    asarray: Callable[..., Any] = np.asarray
    per_frame: Callable[..., Any] = np.asarray  # gives each frame its utterance's row of bins
    take_bins: Callable[..., Any] = lambda features, bins: features[:, bins]
    utterance_mean: Callable[..., Any] = lambda rows: np.broadcast_to(rows.mean(0), rows.shape)


_NUMPY = ArrayOps()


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
    frame_shift: float = _OPTION_FRAME_SHIFT,
) -> SpecAugmentParams:
    """One utterance's random parameters. Only `spectral` features change along frequency."""
    length, bins = shape
    warped = spectral and options.frequency_warp
    params = SpecAugmentParams(
        np.linspace(0, length - 1, new_length),
        _warp(bins, options, rng) if warped else np.arange(bins, dtype=float),
        np.zeros(new_length, bool),
        np.zeros(bins, bool),
    )
    scale = frame_shift / _OPTION_FRAME_SHIFT
    longest = min(max(1, round(options.time_mask_frames / scale)), new_length // 4)
    for _ in range(rng.poisson(options.time_masks * new_length * scale / 100)):
        _add_mask(params.masked_frames, longest, rng)
    for _ in range(options.frequency_masks if spectral else 0):
        _add_mask(params.masked_bins, round(options.frequency_mask_width * bins), rng)
    return params


def spec_augment(inputs: Any, params: SpecAugmentParams, ops: ArrayOps = _NUMPY) -> Any:
    """Stretch, warp and mask [frames, columns]. Masks are filled with the utterance's mean.

    Columns past the bins are streams, which are only stretched.
    """
    below, above, fraction = map(ops.asarray, _neighbours(params.frames))
    inputs = _lerp(inputs[below], inputs[above], fraction[:, None])
    features = inputs[:, : params.bins.shape[-1]]
    below, above, fraction = map(ops.per_frame, _neighbours(params.bins))
    features[:] = _lerp(ops.take_bins(features, below), ops.take_bins(features, above), fraction)
    mean = ops.utterance_mean(features)
    for masked in ops.asarray(params.masked_frames), (..., ops.per_frame(params.masked_bins)):
        features[masked] = mean[masked]
    return inputs


def _warp(bins: int, options: AugmentOptions, rng: np.random.Generator) -> np.ndarray:
    """A piecewise-linear frequency warp, like vocal tract length perturbation (VTLP)."""
    overall, local = rng.uniform(-1, 1), rng.uniform(-0.5, 0.5, 4)
    knots = np.clip(overall + local, -1, 1) * options.frequency_warp * bins
    positions = np.arange(bins)
    shifts = np.interp(positions, np.linspace(0, bins - 1, len(knots)), knots)
    return np.clip(positions + shifts, 0, bins - 1)


def _add_mask(masked: np.ndarray, longest: int, rng: np.random.Generator) -> None:
    length = rng.integers(longest + 1)
    start = rng.integers(len(masked) - length + 1)
    masked[start : start + length] = True


def _neighbours(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    below = positions.astype(np.intp)
    return below, np.ceil(positions).astype(np.intp), (positions - below).astype(np.float32)


def _lerp(start: Any, end: Any, fraction: Any) -> Any:
    """Linear interpolation, which overwrites `start` and `end` to spare three temporaries."""
    start *= 1 - fraction
    end *= fraction
    start += end
    return start
