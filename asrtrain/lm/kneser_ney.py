"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998)."""

import logging
from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from asrtrain.lang.words import SENTENCE_END, SENTENCE_START, UNKNOWN
from asrtrain.lm.ngrams import NgramModel, NgramTable, row_keys

log = logging.getLogger(__name__)

_START, _END = 0, 1
# For counts of 0, 1, 2, and 3 or more.
_FIXED_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)

_Counts = tuple[np.ndarray, np.ndarray]  # sorted rows of word indices, and the count of each


def estimate(
    sentences: Iterable[Sequence[str]], order: int, more_words: Iterable[str] = ()
) -> NgramModel:
    """<unk> and `more_words` get the probability of a word that the sentences lack."""
    index = {SENTENCE_START: _START, SENTENCE_END: _END, UNKNOWN: 2}
    tokens = array("i")
    for sentence in sentences:
        tokens.extend([_START, *(index.setdefault(word, len(index)) for word in sentence), _END])
    vocabulary = list(dict.fromkeys([*index, *sorted(more_words)]))
    counts = _count(np.array(tokens, np.int32), order, len(vocabulary))
    tables = [_unigrams(*counts[0])]
    for rows, tallies in counts[1:]:
        if len(rows):
            tables.append(_interpolate(rows, tallies, tables[-1]))
    return NgramModel(vocabulary, tables)


def _count(tokens: np.ndarray, order: int, num_words: int) -> list[_Counts]:
    """Below the top order, an n-gram counts once for each word that precedes it.

    Nothing precedes the start of a sentence, so n-grams there keep their plain counts.
    """
    rows = _windows(tokens, order)
    counts = []
    for length in range(order, 1, -1):
        _, first, tallies = np.unique(row_keys(rows), return_index=True, return_counts=True)
        counts.append((rows[first], tallies))
        shorter = _windows(tokens, length - 1)
        rows = np.concatenate([rows[first, 1:], shorter[shorter[:, 0] == _START]])
    tallies = np.bincount(rows[:, 0], minlength=num_words)
    tallies[_START] = 0
    return [(np.arange(num_words, dtype=np.int32)[:, None], tallies), *reversed(counts)]


def _windows(tokens: np.ndarray, length: int) -> np.ndarray:
    """Every run of tokens that lies within one sentence."""
    if len(tokens) < length:
        return np.empty((0, length), np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(tokens, length)
    return windows[(windows[:, 1:] != _START).all(axis=1)]


def _discounts(tallies: np.ndarray, order: int) -> np.ndarray:
    """What each n-gram gives up to the shorter histories."""
    seen = np.bincount(np.minimum(tallies, 5), minlength=5)
    if seen[1:5].all():
        ratio = seen[1] / (seen[1] + 2 * seen[2])
        estimates = [k - (k + 1) * ratio * seen[k + 1] / seen[k] for k in (1, 2, 3)]
        if min(estimates) > 0:
            return np.array([0.0, *estimates])[np.minimum(tallies, 3)]
    log.info("The %d-grams get standard discounts: there are too few to estimate any.", order)
    return np.array(_FIXED_DISCOUNTS)[np.minimum(tallies, 3)]


def _unigrams(rows: np.ndarray, tallies: np.ndarray) -> NgramTable:
    discounts = _discounts(tallies, 1)
    uniform_share = discounts.sum() / (len(rows) - 1)
    log_probs = np.log((tallies - discounts + uniform_share) / tallies.sum())
    log_probs[_START] = -np.inf
    return NgramTable(rows, log_probs, np.zeros(len(rows)))


def _interpolate(rows: np.ndarray, tallies: np.ndarray, shorter: NgramTable) -> NgramTable:
    """The next order's table. This also fills in the back-off weights of `shorter`."""
    discounts = _discounts(tallies, rows.shape[1])
    history = shorter.find(rows[:, :-1])
    totals = np.bincount(history, tallies)[history]
    backoffs = np.bincount(history, discounts)[history] / totals
    shorter.backoffs[history] = np.log(backoffs)
    backed_off = backoffs * np.exp(shorter.log_probs[shorter.find(rows[:, 1:])])
    log_probs = np.log((tallies - discounts) / totals + backed_off)
    return NgramTable(rows, log_probs, np.zeros(len(rows)))
