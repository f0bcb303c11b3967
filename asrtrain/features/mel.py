"""Triangular filters, evenly spaced on the mel scale."""

import numpy as np
from numpy.typing import ArrayLike

from asrtrain.base.compiled import vector_kernel
from asrtrain.base.errors import UserError
from asrtrain.features.fft import LANES
from asrtrain.features.options import SpectralOptions


class MelBank:
    def __init__(self, options: SpectralOptions, fft_size: int, use_power: bool) -> None:
        edges = _edges(options)[:, None]
        left, centre, right = edges[:-2], edges[1:-1], edges[2:]
        mels = mel_scale(np.arange(fft_size // 2) * options.sample_rate / fft_size)
        weights = np.minimum((mels - left) / (centre - left), (right - mels) / (right - centre))
        covered = weights > 0
        if not covered.any(axis=1).all():
            raise UserError(
                f"--num-mel-bins {options.num_mel_bins} leaves a filter empty at "
                f"{options.sample_rate} Hz. Use fewer bins or a longer --frame-length."
            )
        self._use_power = use_power
        self._weights = weights.astype(np.float32)
        self._starts = covered.argmax(axis=1).astype(np.uint64)
        self._ends = self._starts + covered.sum(axis=1, dtype=np.uint64)

    def __call__(self, powers: np.ndarray) -> np.ndarray:
        """Each frame's power or magnitude in each filter, given [groups, bins, LANES]."""
        levels = powers if self._use_power else np.sqrt(powers)
        return _filter(levels, self._weights, self._starts, self._ends)


def mel_scale(hertz: ArrayLike) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


def _edges(options: SpectralOptions) -> np.ndarray:
    """In mels. Filter i rises from edge i to edge i + 1, and falls to edge i + 2."""
    nyquist = options.sample_rate / 2
    low, high = options.low_freq, options.high_edge
    if not low < high <= nyquist:
        raise UserError(
            f"The mel filters cannot span {low:g} to {high:g} Hz in {options.sample_rate} Hz "
            f"audio. Keep --low-freq below --high-freq, and that at most {nyquist:g}."
        )
    edges = np.linspace(mel_scale(low), mel_scale(high), options.num_mel_bins + 2)
    if options.vtln_warp == 1:
        return edges
    return mel_scale(_warped(700 * np.expm1(edges / 1127), low, high, options))


def _warped(hertz: np.ndarray, low: float, high: float, options: SpectralOptions) -> np.ndarray:
    """Divide frequencies by the warp factor, bending near both ends so that these stay put."""
    warp = options.vtln_warp
    upper = options.vtln_high + (options.sample_rate / 2 if options.vtln_high < 0 else 0)
    bends = np.array([options.vtln_low * max(1, warp), upper * min(1, warp)])
    before, after = [low, *bends, high], [low, *(bends / warp), high]
    if (np.diff([before, after]) <= 0).any():
        raise UserError(
            f"--vtln-low and --vtln-high must lie in order between {low:g} and {high:g} Hz, "
            "with --vtln-warp near 1. Change one of them."
        )
    return np.interp(hertz, before, after)


@vector_kernel
def _filter(
    levels: np.ndarray, weights: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    outputs = np.empty((len(levels) * LANES, len(weights)), np.float32)
    totals = np.empty(levels.shape[2], np.float32)  # not a constant, or the loop is unrolled
    for group in range(len(levels)):
        for band in range(len(weights)):
            for lane in range(LANES):
                totals[lane] = 0
            for k in range(starts[band], ends[band]):  # unsigned, so no test for negative indices
                weight = weights[band, k]
                for lane in range(len(totals)):
                    totals[lane] += weight * levels[group, k, lane]
            for lane in range(LANES):
                outputs[group * LANES + lane, band] = totals[lane]
    return outputs
