"""Statistics for mean and variance normalisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

_VARIANCE_FLOOR = 1e-10
# The weights in online CMVN, in seconds: of all that it remembers, of that when an utterance
# begins, and of the prior at the start.
_WINDOW, _CARRIED, _PRIOR = 6.0, 1.0, 0.5


@dataclass(frozen=True, eq=False)
class CmvnStats:
    """Kaldi's 2 x (D + 1) doubles: the sums and the frame count, then the sums of squares and 0."""

    matrix: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        frames = features.astype(np.float64)
        matrix = np.zeros((2, frames.shape[1] + 1))
        matrix[0, :-1], matrix[0, -1] = np.einsum("td->d", frames), len(frames)
        matrix[1, :-1] = np.einsum("td,td->d", frames, frames)
        return cls(matrix)

    def __add__(self, other: "CmvnStats") -> "CmvnStats":
        return CmvnStats(self.matrix + other.matrix)

    def at_most(self, count: float) -> "CmvnStats":
        """The same mean and variance, with no more weight than so many frames."""
        return self if self.count <= count else CmvnStats(self.matrix * (count / self.count))

    @property
    def count(self) -> float:
        return float(self.matrix[0, -1])

    @property
    def mean(self) -> np.ndarray:
        return self.matrix[0, :-1] / self.count

    @property
    def std(self) -> np.ndarray:
        variance = self.matrix[1, :-1] / self.count - self.mean**2
        return np.sqrt(np.maximum(variance, _VARIANCE_FLOOR))

    def apply(self, features: np.ndarray, norm_vars: bool = False) -> np.ndarray:
        mean, std = self._in_single_precision
        centred = features.astype(np.float32, copy=False) - mean
        if norm_vars:
            centred /= std
        return centred

    @cached_property
    def _in_single_precision(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean.astype(np.float32), self.std.astype(np.float32)


class CmvnPrior(NamedTuple):
    """The mean and deviation of a model's training features."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, stats: CmvnStats) -> "CmvnPrior":
        return cls(*(tuple(float(f"{x:.5g}") for x in row) for row in (stats.mean, stats.std)))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "CmvnPrior":
        mean, std = np.array([stored["mean"], stored["std"]], np.float64, ndmin=2)
        if mean.ndim != 1 or not np.isfinite([mean, std]).all():
            raise ValueError("cmvn_prior must hold two lists of numbers")
        return cls(tuple(mean.tolist()), tuple(std.tolist()))

    def stats_near(self, observed: np.ndarray, count: float) -> CmvnStats:
        """Within a deviation of the observed mean, since a microphone may have any gain."""
        std = np.array(self.std)
        mean = np.clip(self.mean, observed - std, observed + std)
        return CmvnStats(count * np.array([[*mean, 1], [*(mean**2 + std**2), 0]]))


class OnlineCmvn:
    """Statistics of the latest speech, which start from a prior. Older frames fade."""

    def __init__(self, dim: int, prior: CmvnPrior | None, frame_shift: float) -> None:
        self._prior, self._shift = prior, frame_shift
        self._stats, self._seconds = CmvnStats(np.zeros((2, dim + 1))), 0.0

    def add(self, features: np.ndarray) -> None:
        self._stats = (self._stats + CmvnStats.of(features)).at_most(_WINDOW / self._shift)
        self._seconds += len(features) * self._shift

    def begin_utterance(self) -> None:
        """It may be another speaker's."""
        self._stats = self._stats.at_most(_CARRIED / self._shift)

    def stats(self) -> CmvnStats:
        weight = _PRIOR * (1 - self._seconds / _WINDOW)
        if self._prior is None or weight <= 0:
            return self._stats
        return self._stats + self._prior.stats_near(self._stats.mean, weight / self._shift)
