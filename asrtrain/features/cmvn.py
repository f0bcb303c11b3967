"""Statistics for mean and variance normalisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_VARIANCE_FLOOR = 1e-10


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
