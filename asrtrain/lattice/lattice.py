"""Word lattices, their best paths and their arc posteriors."""

import math
from dataclasses import dataclass

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.graph.spelt_words import NO_PIECES
from asrtrain.lattice.weights import Weights

LATTICE_ARC = np.dtype(
    [("source", "i4"), ("target", "i4"), ("word", "i4"), ("graph", "f4"), ("acoustic", "f4")]
)


@dataclass(frozen=True)
class Hypothesis:
    """Word ids with their costs. The costs are unscaled and hold no word penalty."""

    words: tuple[int, ...]
    graph_cost: float
    acoustic_cost: float
    first_piece: int = NO_PIECES

    def cost(self, weights: Weights) -> float:
        penalty = weights.word_penalty * sum(word < self.first_piece for word in self.words)
        return self.graph_cost + self.acoustic_cost / weights.lm_weight + penalty


@dataclass(frozen=True)
class Lattice:
    """A word lattice (Kaldi's CompactLattice) whose paths run from state 0 to the last state.

    Arcs are sorted by source and lead to higher states. Those into the last state have word 0 and
    hold the final weights. Arc i has the input labels `labels[i]`, one a frame: joined along a
    path they align it, but an arc's own labels may belong to the words before it.
    """

    num_states: int
    arcs: np.ndarray
    labels: list[np.ndarray]
    first_piece: int = NO_PIECES

    def arc_costs(self, weights: Weights) -> np.ndarray:
        acoustic = self.arcs["acoustic"].astype(np.float64) / weights.lm_weight
        ends_word = (self.arcs["word"] != 0) & (self.arcs["word"] < self.first_piece)
        return self.arcs["graph"] + acoustic + weights.word_penalty * ends_word

    def best_path(self, weights: Weights) -> np.ndarray:
        """The arc indices of the best path. At an exact tie a state's earlier arc wins."""
        return self._viterbi_backward(weights)[1]

    def costs_to_end(self, weights: Weights) -> np.ndarray:
        return self._viterbi_backward(weights)[0]

    def hypothesis(self, path: np.ndarray) -> Hypothesis:
        arcs = self.arcs[path]
        words = tuple(word for word in arcs["word"].tolist() if word)
        costs = math.fsum(arcs["graph"]), math.fsum(arcs["acoustic"])
        return Hypothesis(words, *costs, self.first_piece)

    def alignment(self, path: np.ndarray) -> np.ndarray:
        return np.concatenate([self.labels[arc] for arc in path])

    def arc_posteriors(self, weights: Weights) -> np.ndarray:
        costs = self.arc_costs(weights)
        alpha, beta = np.full((2, self.num_states), -np.inf)
        _forward_backward(self.arcs, costs, alpha, beta)
        return np.exp(alpha[self.arcs["source"]] - costs + beta[self.arcs["target"]] - beta[0])

    def _viterbi_backward(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        to_end, path = np.full(self.num_states, np.inf), np.empty(self.num_states, np.int64)
        scale, penalty = 1 / weights.lm_weight, float(weights.word_penalty)
        return to_end, path[: _viterbi(self.arcs, scale, penalty, self.first_piece, to_end, path)]


@kernel
def _viterbi(
    arcs: np.ndarray,
    scale: float,
    penalty: float,
    first_piece: int,
    to_end: np.ndarray,
    path: np.ndarray,
) -> int:
    """Fill `to_end` and the start of `path`, and return the path's length."""
    to_end[-1] = 0.0
    for i in range(len(arcs) - 1, -1, -1):
        arc = arcs[i]
        cost = arc["graph"] + scale * arc["acoustic"]
        cost += penalty if 0 < arc["word"] < first_piece else 0.0
        if cost + to_end[arc["target"]] <= to_end[arc["source"]]:
            to_end[arc["source"]], path[arc["source"]] = cost + to_end[arc["target"]], i
    # `path` holds each state's best arc. A path's nth state is at least n, so it can be packed.
    state = length = 0
    while state < len(to_end) - 1:
        path[length] = path[state]
        state = arcs[path[length]]["target"]
        length += 1
    return length


@kernel
def _forward_backward(
    arcs: np.ndarray, costs: np.ndarray, alpha: np.ndarray, beta: np.ndarray
) -> None:
    """The log probability of all paths into each state, and of all paths out of it."""
    alpha[0] = beta[-1] = 0.0
    for i in range(len(arcs)):
        source, target = arcs[i]["source"], arcs[i]["target"]
        alpha[target] = np.logaddexp(alpha[target], alpha[source] - costs[i])
    for i in range(len(arcs) - 1, -1, -1):
        source, target = arcs[i]["source"], arcs[i]["target"]
        beta[source] = np.logaddexp(beta[source], beta[target] - costs[i])
