"""The best distinct word sequences of a lattice, as Kaldi's lattice-to-nbest."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from asrtrain.lattice.lattice import Hypothesis, Lattice
from asrtrain.lattice.weights import Weights


def best_hypotheses(lattice: Lattice, count: int, weights: Weights) -> list[Hypothesis]:
    """Up to `count` word sequences, best first, each with the costs of its best path."""
    return [lattice.hypothesis(path) for path in best_paths(lattice, count, weights)]


def best_paths(lattice: Lattice, count: int, weights: Weights) -> list[np.ndarray]:
    return list(itertools.islice(_paths(lattice, weights), count))


def _paths(lattice: Lattice, weights: Weights) -> Iterator[np.ndarray]:
    """A* search with exact costs to the end. Of equal paths the newest goes on, so none waits."""
    arcs, to_end = lattice.arcs, lattice.costs_to_end(weights)
    offsets = np.searchsorted(arcs["source"], np.arange(lattice.num_states + 1)).tolist()
    extra_cost = _extra_costs(lattice, to_end, weights).tolist()
    targets, words = arcs["target"].tolist(), arcs["word"].tolist()
    prefixes: dict[tuple[int, int], int] = {}  # (a word sequence's number, a word) -> a number
    seen: set[tuple[int, int]] = set()
    steps: list[tuple[int, int]] = []  # (arc, the step before)
    order = itertools.count(0, -1)
    queue = [(0.0, next(order), 0, 0, -1, -1)]
    while queue:
        so_far, _, state, prefix, arc, before = heapq.heappop(queue)
        if arc >= 0 and words[arc]:
            prefix = prefixes.setdefault((prefix, words[arc]), len(prefixes) + 1)
        if (state, prefix) in seen:
            continue
        seen.add((state, prefix))
        steps.append((arc, before))
        if state == lattice.num_states - 1:
            yield _trace_back(steps)
        for i in reversed(range(offsets[state], offsets[state + 1])):
            entry = so_far + extra_cost[i], next(order), targets[i], prefix, i, len(steps) - 1
            heapq.heappush(queue, entry)


def _extra_costs(lattice: Lattice, to_end: np.ndarray, weights: Weights) -> np.ndarray:
    """What each arc adds to the best cost from its source: exactly 0 for the best arc."""
    sources = lattice.arcs["source"]
    through = lattice.arc_costs(weights) + to_end[lattice.arcs["target"]]
    least = np.full(lattice.num_states, np.inf)
    np.minimum.at(least, sources, through)
    return through - least[sources]


def _trace_back(steps: list[tuple[int, int]]) -> np.ndarray:
    path, (arc, before) = [], steps[-1]
    while arc >= 0:
        path.append(arc)
        arc, before = steps[before]
    return np.array(path[::-1])
