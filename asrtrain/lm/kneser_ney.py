"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998)."""

import logging
from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from asrtrain.lang.words import SENTENCE_END, SENTENCE_START, UNKNOWN
from asrtrain.lm.ngrams import NgramModel, NgramTable, row_keys

log = logging.getLogger(__name__)

START, END = 0, 1
# For counts of 0, 1, 2, and 3 or more.
_FIXED_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
_TOO_FEW = "The %d-grams get standard discounts: there are too few to estimate any."

_Counts = tuple[np.ndarray, np.ndarray]  # sorted rows of word indices, and the count of each


def estimate(
    sentences: Iterable[Sequence[str]], order: int, more_words: Iterable[str] = ()
) -> NgramModel:
    """Estimate an LM, in which <unk> and `more_words` get the probability of an unseen word."""
    index = {SENTENCE_START: START, SENTENCE_END: END, UNKNOWN: 2}
    tokens = array("i")
    for sentence in sentences:
        tokens.extend([START, *(index.setdefault(word, len(index)) for word in sentence), END])
    vocabulary = list(dict.fromkeys([*index, *sorted(more_words)]))
    return NgramModel(
        vocabulary, estimate_tables(np.array(tokens, np.int32), order, len(vocabulary))
    )


def estimate_tables(
    tokens: np.ndarray, order: int, num_words: int, discount_scale: float = 1, quiet: bool = False
) -> list[NgramTable]:
    """The same for word indices, with START before each sentence and END after it."""
    tables: list[NgramTable] = []
    for length, (rows, ngram_counts) in enumerate(_count(tokens, order, num_words), 1):
        if not len(rows):
            break
        if (by_count := _discounts(ngram_counts)) is None:
            if not quiet:
                log.info(_TOO_FEW, length)
            by_count = _FIXED_DISCOUNTS
        scaled = np.minimum(discount_scale * np.array(by_count), range(4))
        discounts = scaled[np.minimum(ngram_counts, 3)]
        if tables:
            tables.append(_interpolate(rows, ngram_counts, discounts, tables[-1]))
        else:
            tables.append(_unigrams(rows, ngram_counts, discounts))
    return tables


def _count(tokens: np.ndarray, order: int, num_words: int) -> list[_Counts]:
    """N-gram counts. Below the top order they are continuation counts, of distinct predecessors.

    Nothing precedes the start of a sentence, so n-grams there keep their plain counts.
    """
    rows = _windows(tokens, order)
    counts = []
    for length in range(order, 1, -1):
        _, first, ngram_counts = np.unique(row_keys(rows), return_index=True, return_counts=True)
        counts.append((rows[first], ngram_counts))
        shorter = _windows(tokens, length - 1)
        rows = np.concatenate([rows[first, 1:], shorter[shorter[:, 0] == START]])
    ngram_counts = np.bincount(rows[:, 0], minlength=num_words)
    ngram_counts[START] = 0
    return [(np.arange(num_words, dtype=np.int32)[:, None], ngram_counts), *reversed(counts)]


def _windows(tokens: np.ndarray, length: int) -> np.ndarray:
    """Every run of tokens that lies within one sentence."""
    if len(tokens) < length:
        return np.empty((0, length), np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(tokens, length)
    return windows[(windows[:, 1:] != START).all(axis=1)]


def _discounts(ngram_counts: np.ndarray) -> tuple[float, ...] | None:
    """The discount for each count, from the counts of counts, or None if they are too few."""
    seen = np.bincount(np.minimum(ngram_counts, 5), minlength=5)
    if seen[1:5].all():
        ratio = seen[1] / (seen[1] + 2 * seen[2])
        estimates = [k - (k + 1) * ratio * seen[k + 1] / seen[k] for k in (1, 2, 3)]
        if min(estimates) > 0:
            return 0.0, *estimates
    return None


def _unigrams(rows: np.ndarray, ngram_counts: np.ndarray, discounts: np.ndarray) -> NgramTable:
    uniform_share = discounts.sum() / (len(rows) - 1)
    log_probs = np.log((ngram_counts - discounts + uniform_share) / ngram_counts.sum())
    log_probs[START] = -np.inf
    return NgramTable(rows, log_probs, np.zeros(len(rows)))


def _interpolate(
    rows: np.ndarray, ngram_counts: np.ndarray, discounts: np.ndarray, shorter: NgramTable
) -> NgramTable:
    """The next order's table. This also fills in the back-off weights of `shorter`."""
    history = shorter.find(rows[:, :-1])
    totals = np.bincount(history, ngram_counts)[history]
    backoffs = np.bincount(history, discounts)[history] / totals
    shorter.backoffs[history] = np.log(backoffs)
    backed_off = backoffs * np.exp(shorter.log_probs[shorter.find(rows[:, 1:])])
    log_probs = np.log((ngram_counts - discounts) / totals + backed_off)
    return NgramTable(rows, log_probs, np.zeros(len(rows)))
