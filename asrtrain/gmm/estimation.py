"""Re-estimating mixtures from their statistics, and growing them."""

import heapq
from dataclasses import replace

import numpy as np

from asrtrain.gmm.am_diag_gmm import AmDiagGmm, means_and_variances

# As a share of the variance of all frames. Without it, digital silence would have none.
_VARIANCE_FLOOR = 0.01
# The frames' worth of its pdf's variance with which each Gaussian's variance is smoothed.
_PRIOR_FRAMES = 10.0
_MIN_FRAMES = 10.0
_FRAMES_PER_GAUSSIAN = 25.0
_OCCUPANCY_POWER = 0.3
_SPLIT_DEVIATIONS = 0.2


def variance_floor(total: np.ndarray, dim: int) -> np.ndarray:
    """The least variance in each dimension, given the statistics of all frames."""
    return np.maximum(_VARIANCE_FLOOR * means_and_variances(total, dim)[1], 1e-8)


def single_gaussians(stats: np.ndarray, dim: int) -> AmDiagGmm:
    """A Gaussian for each pdf. The fewer its frames, the more it resembles that of all frames."""
    total = stats.sum(axis=0)
    means, variances = means_and_variances(stats + total / total[0], dim)
    return AmDiagGmm.single(means, np.maximum(variances, variance_floor(total, dim)))


def reestimated(
    mixtures: AmDiagGmm, stats: np.ndarray, target: int, random: np.random.Generator
) -> AmDiagGmm:
    """One EM step that drops starved Gaussians, then splits heavy ones to have about `target`."""
    dim, offsets = mixtures.dim, mixtures.offsets
    pdf_stats = np.add.reduceat(stats, offsets[:-1])
    pooled = single_gaussians(pdf_stats, dim)
    floor = variance_floor(pdf_stats.sum(axis=0), dim)
    counts = stats[:, 0]
    means, variances = means_and_variances(stats, dim)
    trust = (counts / (counts + _PRIOR_FRAMES))[:, None]
    priors = np.repeat(pooled.variances, np.diff(offsets), axis=0)
    variances = np.maximum(trust * variances + (1 - trust) * priors, floor)
    pdfs = []
    for pdf, size in enumerate(_mixture_sizes(pdf_stats[:, 0], target)):
        rows = offsets[pdf] + np.flatnonzero(counts[offsets[pdf] : offsets[pdf + 1]] >= _MIN_FRAMES)
        if len(rows):
            weights = counts[rows] / counts[rows].sum()
            pdfs.append(_split(weights, means[rows], variances[rows], size, random))
        else:
            pdfs.append((np.ones(1), pooled.means[[pdf]], pooled.variances[[pdf]]))
    offsets = np.cumsum([0, *(len(weights) for weights, _, _ in pdfs)])
    return AmDiagGmm(offsets, *map(np.concatenate, zip(*pdfs, strict=True)))


def with_smoothed_variances(mixtures: AmDiagGmm, seen: np.ndarray) -> AmDiagGmm:
    """Halfway to the mean of the `seen` pdfs. A broad state would take its neighbours' frames."""
    weighted = mixtures.weights[:, None] * mixtures.variances
    pooled = np.add.reduceat(weighted, mixtures.offsets[:-1])[seen].mean(axis=0)
    return replace(mixtures, variances=(mixtures.variances + pooled) / 2)


def _mixture_sizes(occupancies: np.ndarray, target: int) -> list[int]:
    """Share Gaussians out by a small power of each pdf's frames, so that rare pdfs get some."""
    claims, limits = occupancies**_OCCUPANCY_POWER, occupancies / _FRAMES_PER_GAUSSIAN
    sizes = [1] * len(claims)
    queue = sorted((-claim, pdf) for pdf, claim in enumerate(claims.tolist()) if limits[pdf] >= 2)
    for _ in range(target - len(sizes)):
        if not queue:
            break
        _, pdf = heapq.heappop(queue)
        sizes[pdf] += 1
        if sizes[pdf] + 1 <= limits[pdf]:
            heapq.heappush(queue, (-claims[pdf] / sizes[pdf], pdf))
    return sizes


def _split(
    weights: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    size: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Part the heaviest Gaussian in two, a little apart, until there are `size`."""
    while len(weights) < size:
        heaviest = int(weights.argmax())
        step = _SPLIT_DEVIATIONS * np.sqrt(variances[heaviest]) * random.normal(size=means.shape[1])
        rows = np.append(np.arange(len(weights)), heaviest)
        weights, means, variances = weights[rows], means[rows], variances[rows]
        weights[[heaviest, -1]] /= 2
        means[heaviest] -= step
        means[-1] += step
    return weights, means, variances
