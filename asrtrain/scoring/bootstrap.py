"""Bootstrap confidence intervals of error rates, as Kaldi's compute-wer-bootci."""

from collections.abc import Sequence

import numpy as np

from asrtrain.base.seeds import seeded

DRAWS = 10_000
_BATCH_VALUES = 1 << 20


def resampled_rates(errors: Sequence[int], words: Sequence[int], seed: int) -> np.ndarray:
    """Total errors over total words in each draw. For a paired test, `errors` are differences."""
    if len(words) == 0:
        return np.zeros(DRAWS)
    # Utterances with the same counts are interchangeable, so a draw need only say how many of
    # each kind it took. The cost then hardly grows with the test set.
    kinds, sizes = np.unique(np.column_stack([errors, words]), axis=0, return_counts=True)
    generator = seeded(seed, "bootstrap")
    step = max(1, _BATCH_VALUES // len(kinds))
    totals = np.concatenate(
        [
            generator.multinomial(len(words), sizes / len(words), min(step, DRAWS - done)) @ kinds
            for done in range(0, DRAWS, step)
        ]
    )
    return totals[:, 0] / np.maximum(totals[:, 1], 1)


def central_interval(rates: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(rates, [2.5, 97.5])
    return float(low), float(high)


def interval(errors: Sequence[int], words: Sequence[int], seed: int = 0) -> tuple[float, float]:
    """The 95% interval of the error rate, as fractions, from each utterance's counts."""
    return central_interval(resampled_rates(errors, words, seed))
