"""Error counts as Kaldi's compute-wer has them, and intervals as compute-wer-bootci has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import kaldialign
import numpy as np

from asrtrain.base.seeds import seeded

DRAWS = 10_000
_BATCH_VALUES = 1 << 20
_LONG_CELLS = 20_000_000  # From here, align_long is worth the time that numba takes to load.


@dataclass(frozen=True, slots=True)
class ErrorCounts:
    """Edit-distance counts. `words` counts the reference's tokens, which may be characters."""

    words: int = 0
    insertions: int = 0
    deletions: int = 0
    substitutions: int = 0

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(
            self.words + other.words,
            self.insertions + other.insertions,
            self.deletions + other.deletions,
            self.substitutions + other.substitutions,
        )

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def rate(self) -> float:
        """Errors for each reference token: a fraction, not a percentage."""
        if self.words == 0:
            return math.inf if self.errors else 0.0
        return self.errors / self.words

    def line(self, measure: str = "WER") -> str:
        return (
            f"%{measure} {percentage(self.errors, self.words)} [ {self.errors} / {self.words}, "
            f"{self.insertions} ins, {self.deletions} del, {self.substitutions} sub ]"
        )


def percentage(count: int, total: int) -> str:
    """Rounded from single precision, so that the last digit is always Kaldi's."""
    if total == 0:
        return "inf" if count else "0.00"
    return f"{np.float32(100 * count / total):.2f}"


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of tokens. An empty string marks an insertion or a deletion."""
    if len(reference) * len(hypothesis) < _LONG_CELLS:
        return kaldialign.align(reference, hypothesis, "")
    from asrtrain.scoring.long_alignment import align_long

    return align_long(reference, hypothesis)


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    if not reference or not hypothesis:
        return ErrorCounts(len(reference), insertions=len(hypothesis), deletions=len(reference))
    if len(reference) * len(hypothesis) >= _LONG_CELLS:
        pairs = align(reference, hypothesis)
        inserted, deleted = len(pairs) - len(reference), len(pairs) - len(hypothesis)
        errors = sum(ref != hyp for ref, hyp in pairs)
        return ErrorCounts(len(reference), inserted, deleted, errors - inserted - deleted)
    found = kaldialign.edit_distance(reference, hypothesis)
    return ErrorCounts(len(reference), found["ins"], found["del"], found["sub"])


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
