"""Gaussian noise that depends only on a seed and on each sample's position."""

import functools
from statistics import NormalDist

import numpy as np

from asrtrain.base.compiled import kernel

# Noise is drawn from a table of quantiles that fits in the fastest cache. Each 64-bit hash of a
# position serves several samples, which makes this far quicker than a general generator.
_LEVELS = 4096
_SAMPLES_PER_HASH = 4


def dithered(samples: np.ndarray, deviation: float, seed: int, position: int) -> np.ndarray:
    """The samples with noise added, given that the first is at `position` in its utterance."""
    first_hash, skipped = divmod(position, _SAMPLES_PER_HASH)
    hashes = -(-(skipped + len(samples)) // _SAMPLES_PER_HASH)
    noise = _noise(_quantiles(deviation), np.uint64(seed), first_hash, hashes)
    noise = noise[skipped : skipped + len(samples)]
    return np.add(noise, samples, out=noise)


@functools.cache
def _quantiles(deviation: float) -> np.ndarray:
    values = np.array([NormalDist().inv_cdf((level + 0.5) / _LEVELS) for level in range(_LEVELS)])
    return (values * deviation / values.std()).astype(np.float32)


@kernel
def _noise(quantiles: np.ndarray, seed: np.uint64, first_hash: int, hashes: int) -> np.ndarray:
    noise = np.empty(hashes * _SAMPLES_PER_HASH, np.float32)
    for index in range(hashes):
        bits = seed + np.uint64(first_hash + index) * np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        for part in range(_SAMPLES_PER_HASH):
            level = (bits >> np.uint64(16 * part)) & np.uint64(_LEVELS - 1)
            noise[np.uint64(index * _SAMPLES_PER_HASH + part)] = quantiles[level]
    return noise
