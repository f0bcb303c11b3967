"""The denominator graph: every sequence of pdfs that a phone bigram allows."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrtrain.hmm.tree import Tree

# The chance of staying in a phone for another step, and so also that of leaving it.
STAY = 0.5
_EDGE = 0  # the phone before an utterance, and after it
_SETTLING_STEPS = 100
_UNSEEN = 1e-3  # the chance of what only held-out speech has


class PhoneLm:
    """An unsmoothed bigram, as from chain-est-phone-lm --ngram-order=2."""

    def __init__(self, sentences: Iterable[Sequence[int]]) -> None:
        pairs = Counter(
            pair for phones in sentences for pair in itertools.pairwise([_EDGE, *phones, _EDGE])
        )
        totals: Counter[int] = Counter()
        for (left, _), count in pairs.items():
            totals[left] += count
        self.successors: dict[int, dict[int, float]] = {left: {} for left in totals}
        for (left, phone), count in sorted(pairs.items()):
            self.successors[left][phone] = count / totals[left]

    def log_prob(self, left: int, phone: int) -> float:
        return math.log(self.successors.get(left, {}).get(phone, _UNSEEN))


class SparseRows(NamedTuple):
    """A matrix whose row r has `values[offsets[r]:offsets[r + 1]]`, in these `columns`."""

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int
    ) -> "SparseRows":
        order = np.lexsort([columns, rows])
        offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=size)))
        # Unsigned indices spare a kernel the test for negative ones.
        indices = offsets.astype(np.uint32), columns[order].astype(np.uint32)
        return cls(*indices, values[order].astype(np.float32))

    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class Denominator(NamedTuple):
    """A state is a phone in context. Entering it emits one pdf, and staying in it another.

    So no arc has a label, and a step along all of them is one sparse matrix product. State 0 is
    the start of an utterance. A window may start in any state, by `initial`, and end in any.
    """

    entry_pdfs: np.ndarray
    loop_pdfs: np.ndarray
    loop_probs: np.ndarray
    incoming: SparseRows
    outgoing: SparseRows
    initial: np.ndarray

    @classmethod
    def of(cls, lm: PhoneLm, tree: Tree) -> "Denominator":
        states = [(_EDGE, 0, 0)]
        numbers, arcs = {states[0]: 0}, []
        for source, (left, _, _) in enumerate(states):  # which grow on the way
            for phone, probability in lm.successors[left].items():
                if phone == _EDGE:
                    continue
                state = phone, *tree.biphone_pdfs(left, phone)
                if numbers.setdefault(state, len(states)) == len(states):
                    states.append(state)
                arcs.append((source, numbers[state], probability * (1 - STAY if source else 1)))
        sources, targets, probabilities = map(np.array, zip(*arcs, strict=True))
        entry_pdfs, loop_pdfs = np.array([pdfs for _, *pdfs in states], np.uint32).T.copy()
        loop_probs = np.where(np.arange(len(states)), STAY, 0).astype(np.float32)
        incoming = SparseRows.of(targets, sources, probabilities, len(states))
        outgoing = SparseRows.of(sources, targets, probabilities, len(states))
        initial = _mean_occupancy(incoming, loop_probs)
        return cls(entry_pdfs, loop_pdfs, loop_probs, incoming, outgoing, initial)

    def first_log_probs(self, num_pdfs: int) -> np.ndarray:
        """Of each pdf as the first of a window."""
        entering = _product(self.incoming, self.initial)
        chances = np.bincount(self.entry_pdfs, entering, num_pdfs)
        chances += np.bincount(self.loop_pdfs, self.initial * self.loop_probs, num_pdfs)
        return np.log(np.where(chances > 0, chances, _UNSEEN / num_pdfs))


def _mean_occupancy(incoming: SparseRows, loop_probs: np.ndarray) -> np.ndarray:
    """The chance of each state over the first steps of an utterance, as Kaldi has it."""
    current, total = np.eye(1, len(loop_probs))[0], np.zeros(len(loop_probs))
    for _ in range(_SETTLING_STEPS):
        total += current
        current = _product(incoming, current) + loop_probs * current
        current /= current.sum()
    return (total / _SETTLING_STEPS).astype(np.float32)


def _product(matrix: SparseRows, vector: np.ndarray) -> np.ndarray:
    return np.bincount(matrix.rows(), matrix.values * vector[matrix.columns], len(vector))
