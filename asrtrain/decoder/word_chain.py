"""A text as a row of states, and a phone loop that takes any speech, for comparison with it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.base.seeds import seeded

# These index the two columns that `PhoneLoop.ratios` appends.
ANY_SOUND, PAUSE = -2, -1

# Costs are at the acoustic scale, in nats.
_BACKOFF_COST = 10.0
_ANY_SOUND_COST = 0.1  # for each step
_DECOY_WORDS = 200
_DECOY_MEMORY = 0.5  # the weight of each block's estimate, against that of the next


class ChainState(NamedTuple):
    column: int
    optional: bool = False  # never a word's first or last


WordChain = Sequence[ChainState]
UNKNOWN_WORD: WordChain = (ChainState(ANY_SOUND),) * 3


class PhoneLoop(NamedTuple):
    """A state for each column of the scores, and the arcs that some words have between them."""

    sources: np.ndarray
    destinations: np.ndarray
    costs: np.ndarray
    pause_columns: np.ndarray

    @classmethod
    def of(cls, words: Sequence[WordChain], pause_columns: np.ndarray) -> "PhoneLoop":
        states = [state for word in words for state in (*word, ChainState(PAUSE, True))]
        columns, optional = np.array([ChainState(PAUSE), *states, ChainState(PAUSE)]).T
        steps, leaps = (np.stack([columns[:-n], columns[n:]], axis=1) for n in (1, 2))
        pairs = np.concatenate([steps, leaps[optional[1:-1] == 1]])
        arcs, counts = np.unique(pairs, axis=0, return_counts=True)
        _, source = np.unique(arcs[:, 0], return_inverse=True)
        costs = np.log(np.bincount(source, counts)[source] / counts)
        sources, destinations = np.ascontiguousarray(arcs.T, np.int32)
        return cls(sources, destinations, costs.astype(np.float32), pause_columns)

    def ratios(self, scaled: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores less the loop's, and whether the loop is in a pause, for each step.

        `tokens` has the loop's score in each of the new columns. It starts as zeros, and moves on.
        """
        ratios = np.full((len(scaled), scaled.shape[1] + 2), -np.inf, np.float32)
        ratios[:, :ANY_SOUND] = scaled
        ratios[:, PAUSE] = scaled[:, self.pause_columns].max(axis=1)
        in_pause = _subtract_loop(
            self.sources, self.destinations, self.costs, _BACKOFF_COST, tokens, ratios
        )
        return ratios, in_pause


class Decoy:
    """A text's words in random order, which show how a wrong text scores with this model and voice.

    A weak model or a strong accent leaves even the right text well below the phone loop.
    """

    def __init__(self, words: Sequence[WordChain]) -> None:
        drawn = seeded(0, "decoy").integers(len(words), size=_DECOY_WORDS)
        states = [state for word in drawn for state in (ChainState(PAUSE, True), *words[word])]
        self._columns, optional = np.array(states).T
        self._leaps = np.where(np.roll(optional, 1), 0, -np.inf).astype(np.float32)
        self._loss = self._steps = 0.0

    def calibrate(self, ratios: np.ndarray, in_pause: np.ndarray) -> None:
        """Raise the next block's ratios so far that a wrong text just stays below zero."""
        ratios[:, ANY_SOUND] = ratios[:, PAUSE]
        columns = (self._columns % ratios.shape[1]).astype(np.uint32)
        self._loss = _DECOY_MEMORY * self._loss - _best_score(columns, self._leaps, ratios)
        self._steps = _DECOY_MEMORY * self._steps + np.count_nonzero(~in_pause)
        ratios[~in_pause] += max(self._loss, 0) / max(self._steps, 1)
        ratios[:, ANY_SOUND] = -_ANY_SOUND_COST


@kernel
def _best_score(columns: np.ndarray, leaps: np.ndarray, ratios: np.ndarray) -> float:
    """Of a path that may start and end in any state."""
    old, new = np.zeros(len(columns) + 2, np.float32), np.zeros(len(columns) + 2, np.float32)
    old[:2] = new[:2] = -np.inf
    for step in range(len(ratios)):
        row = ratios[step]
        for s in range(len(columns)):
            new[s + 2] = max(old[s + 2], old[s + 1], old[s] + leaps[s]) + row[columns[s]]
        old, new = new, old
    return old.max()


@kernel
def _subtract_loop(
    sources: np.ndarray,
    destinations: np.ndarray,
    costs: np.ndarray,
    backoff_cost: float,
    tokens: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    in_pause, arrivals = np.empty(len(scores), np.bool_), np.empty_like(tokens)
    for step in range(len(scores)):
        row, best = scores[step], np.float32(-np.inf)
        for column in range(len(row)):
            arrivals[column] = max(tokens[column], np.float32(-backoff_cost))
        for arc in range(len(costs)):
            to = destinations[arc]
            arrivals[to] = max(arrivals[to], tokens[sources[arc]] - costs[arc])
        for column in range(len(row)):
            arrivals[column] += row[column]
            best = max(best, arrivals[column])
        for column in range(len(row)):
            tokens[column] = arrivals[column] - best
            row[column] -= best
        in_pause[step] = tokens[PAUSE] == 0
    return in_pause
