"""Choosing, for each word of a transcript, the pronunciation that the network hears."""

from collections.abc import Sequence

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.model.ctc.tokens import BLANK_ID
from asrtrain.tasks.ctc.targets import Variants


def choose_variants(log_posteriors: np.ndarray, words: Sequence[Variants]) -> list[int]:
    """The tokens on the best path through [steps, tokens] that spells the words in any way.

    Words can be searched one after another, because the space keeps their tokens apart.
    """
    if all(len(variants) == 1 for variants in words):
        return [token for (only,) in words for token in only]
    scores = np.ascontiguousarray(log_posteriors, np.float64)
    # At index t: the best score of the words so far, if their last space ends after t steps.
    reached = np.append(0.0, np.full(len(scores), -np.inf))
    trail = []
    for variants in words:
        ends = np.full((len(variants), len(reached)), -np.inf)
        starts = np.zeros(ends.shape, np.int64)
        for number, tokens in enumerate(variants):
            _follow(scores, np.array(tokens, np.int64), reached, ends[number], starts[number])
        best, times = ends.argmax(axis=0), np.arange(len(reached))
        reached = ends[best, times]
        trail.append((variants, best, starts[best, times]))

    blanks_to_end = np.append(np.cumsum(scores[::-1, BLANK_ID])[::-1], 0.0)
    time, chosen = (reached + blanks_to_end).argmax(), []
    for variants, best, began in reversed(trail):
        chosen.append(variants[best[time]])
        time = began[time]
    return [token for tokens in reversed(chosen) for token in tokens]


@kernel
def _follow(
    scores: np.ndarray, tokens: np.ndarray, before: np.ndarray, ends: np.ndarray, starts: np.ndarray
) -> None:
    """Viterbi through one word, from any time in `before`. Fills `ends` and where each began.

    State 0 is the word before, state 2i + 1 the blank before token i, and state 2i + 2 that token.
    """
    size = 2 * len(tokens) + 1
    best, began = np.full(size, -np.inf), np.zeros(size, np.int64)
    for t in range(len(scores)):
        best[0], began[0] = before[t], t
        for state in range(size - 1, 0, -1):
            i, is_token = (state - 1) // 2, state % 2 == 0
            source = state - 1 if best[state - 1] > best[state] else state
            if is_token and (i == 0 or tokens[i] != tokens[i - 1]):
                source = state - 2 if best[state - 2] > best[source] else source
            best[state] = best[source] + scores[t, tokens[i] if is_token else BLANK_ID]
            began[state] = began[source]
        ends[t + 1], starts[t + 1] = best[-1], began[-1]
