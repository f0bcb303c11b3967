"""Choosing the LM weight and the word penalty by the errors of lattices' best paths."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from asrtrain.lattice.lattice import Lattice
from asrtrain.lattice.weights import GridOptions, Weights
from asrtrain.scoring.errors import count_errors

log = logging.getLogger(__name__)

_SMOOTHING = 1.0  # the Gaussian's deviation, in grid steps
_TIE = 0.5  # smoothed errors; a smaller gain is no reason to move away from the defaults


class WeightSweep:
    """Error counts over a grid, with a row for each LM weight and a column for each penalty."""

    def __init__(self, lm_weights: Iterable[float], word_penalties: Iterable[float]) -> None:
        self._rows, self._columns = sorted(set(lm_weights)), sorted(set(word_penalties))
        self._grid = [Weights(row, column) for row in self._rows for column in self._columns]
        self.errors = np.zeros((len(self._rows), len(self._columns)))

    @classmethod
    def over(
        cls,
        lattices: Iterable[tuple[str, Lattice]],
        references: Mapping[str, Sequence[str]],
        spell: Callable[[list[int]], list[str]],
        grid: GridOptions,
    ) -> "WeightSweep":
        """The sweep of Kaldi's score.sh over LMWT and WIP, on the lattices with a reference."""
        sweep = cls(grid.lm_weights, grid.word_penalties)
        for key, lattice in lattices:
            if key in references:
                sweep.add(lattice, references[key], spell)
        return sweep

    def add(
        self, lattice: Lattice, reference: Sequence[str], spell: Callable[[list[int]], list[str]]
    ) -> None:
        errors_of: dict[bytes, int] = {}  # most of the grid gives the same few paths
        for point, weights in enumerate(self._grid):
            path = lattice.best_path(weights)
            if (name := path.tobytes()) not in errors_of:
                words = spell(list(lattice.hypothesis(path).words))
                errors_of[name] = count_errors(reference, words).errors
            self.errors.flat[point] += errors_of[name]

    @property
    def smoothed(self) -> np.ndarray:
        return gaussian_filter(self.errors, _SMOOTHING, mode="nearest").ravel()

    def chosen(self) -> Weights:
        """The best, with a warning if the grid seems too narrow."""
        weights = self.best()
        for name in self.edges(weights):
            log.warning("The best weights are at the edge of the grid. Try a wider --%s.", name)
        return weights

    def best(self) -> Weights:
        """The lowest point of the smoothed surface, or one as good that is nearer the defaults.

        On a few hundred words the raw minimum is mostly luck.
        """
        smoothed = self.smoothed
        tied = np.flatnonzero(smoothed <= smoothed.min() + _TIE)
        return min((self._grid[point] for point in tied), key=_distance_from_defaults)

    def edges(self, weights: Weights) -> list[str]:
        """The options in which a point has the grid's first or last value of several."""
        axes = {
            "lm-weights": (weights.lm_weight, self._rows),
            "word-penalties": (weights.word_penalty, self._columns),
        }
        return [
            name
            for name, (value, axis) in axes.items()
            if len(axis) > 1 and value in (axis[0], axis[-1])
        ]


def _distance_from_defaults(weights: Weights) -> float:
    """Doubling or halving the LM weight counts as much as 2 in the penalty."""
    usual = Weights()
    doublings = math.log2(weights.lm_weight / usual.lm_weight)
    return math.hypot(2 * doublings, weights.word_penalty - usual.word_penalty)
