"""An n-gram model over graphones as a trie, and the search for a word's best graphones."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.lm.kneser_ney import END, START
from asrtrain.lm.ngrams import NgramTable

_BEAM_SIZE = 30


class NgramTrie(NamedTuple):
    """Node 0 is the empty history, and the n-grams follow, the shortest first.

    The children of node n are the nodes from `offsets[n]` up to `offsets[n + 1]`, in the order of
    their labels. Its suffix is the same n-gram without its first label.
    """

    labels: np.ndarray
    costs: np.ndarray
    backoff_costs: np.ndarray
    offsets: np.ndarray
    suffixes: np.ndarray

    @classmethod
    def of(cls, tables: Sequence[NgramTable]) -> "NgramTrie":
        children = [
            np.bincount(table.find(longer.words[:, :-1]), minlength=len(table))
            for table, longer in pairwise(tables)
        ]
        return cls.unpack(
            np.concatenate([[0], *(table.words[:, -1] for table in tables)]),
            np.concatenate([[0], *(-table.log_probs for table in tables)]).astype(np.float16),
            np.concatenate([[0], *(-table.backoffs for table in tables)]).astype(np.float16),
            np.concatenate([[len(tables[0])], *children, np.zeros(len(tables[-1]), int)]),
        )

    def pack(self) -> dict[str, np.ndarray]:
        """The arguments of `unpack`, which compress well."""
        return {
            "labels": self.labels.astype(np.min_scalar_type(self.offsets[1])),
            "costs": self.costs.astype(np.float16),
            "backoff_costs": self.backoff_costs.astype(np.float16),
            "children": np.diff(self.offsets).astype(np.min_scalar_type(self.offsets[1])),
        }

    @classmethod
    def unpack(
        cls, labels: np.ndarray, costs: np.ndarray, backoff_costs: np.ndarray, children: np.ndarray
    ) -> "NgramTrie":
        labels = labels.astype(np.int32)
        offsets = np.cumsum(np.append(1, children), dtype=np.int32)
        weights = costs.astype(np.float32), backoff_costs.astype(np.float32)
        return cls(labels, *weights, offsets, _suffixes(labels, offsets))

    def best_paths(self, choices: Sequence[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        """Rows of labels, one from each of these ranges, and their costs. The best is first."""
        paths, costs = _beam_search(*self, np.array([*choices, (END, END + 1)]))
        return paths[:, :-1], costs


@kernel
def _first_child(labels: np.ndarray, offsets: np.ndarray, node: int, label: int) -> int:
    """The first child whose label is at least this one."""
    low, high = offsets[node], offsets[node + 1]
    while low < high:
        middle = (low + high) // 2
        if labels[middle] < label:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _suffixes(labels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    suffixes = np.zeros(len(labels), np.int32)
    for node in range(1, len(labels)):
        for child in range(offsets[node], offsets[node + 1]):
            suffixes[child] = _first_child(labels, offsets, suffixes[node], labels[child])
    return suffixes


@kernel
def _beam_search(
    labels: np.ndarray,
    costs: np.ndarray,
    backoff_costs: np.ndarray,
    offsets: np.ndarray,
    suffixes: np.ndarray,
    choices: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    # For each step, the hypotheses in order of cost: n-gram, total cost and predecessor.
    nodes = np.full((len(choices) + 1, _BEAM_SIZE), 1 + START)
    totals = np.full(nodes.shape, np.inf)
    previous = np.zeros(nodes.shape, np.int64)
    totals[0, 0] = 0
    for step, (low, high) in enumerate(choices, 1):
        extended_by = np.full(high - low, -1)
        for hyp in range(_BEAM_SIZE):
            node, total = nodes[step - 1, hyp], totals[step - 1, hyp]
            while total < totals[step, -1]:
                for child in range(_first_child(labels, offsets, node, low), offsets[node + 1]):
                    if labels[child] >= high:
                        break
                    # Only a label that no longer history predicts may back off.
                    if extended_by[labels[child] - low] != hyp:
                        extended_by[labels[child] - low] = hyp
                        cost = total + costs[child]
                        _insert(nodes[step], totals[step], previous[step], child, cost, hyp)
                if node == 0:
                    break
                node, total = suffixes[node], total + backoff_costs[node]
    found = np.sum(totals[-1] < np.inf)
    paths = np.empty((found, len(choices)), np.int64)
    for row in range(found):
        hyp = row
        for step in range(len(choices), 0, -1):
            paths[row, step - 1], hyp = labels[nodes[step, hyp]], previous[step, hyp]
    return paths, totals[-1, :found]


@kernel
def _insert(
    nodes: np.ndarray, totals: np.ndarray, previous: np.ndarray, node: int, total: float, hyp: int
) -> None:
    """Put a hypothesis in its place in the beam, and drop the worst."""
    place = len(nodes) - 1
    if total >= totals[place]:
        return
    while place > 0 and total < totals[place - 1]:
        nodes[place], totals[place] = nodes[place - 1], totals[place - 1]
        previous[place] = previous[place - 1]
        place -= 1
    nodes[place], totals[place], previous[place] = node, total, hyp
