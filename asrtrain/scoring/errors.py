"""Counting errors as Kaldi's compute-wer does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import kaldialign
import numpy as np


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


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    if not reference or not hypothesis:
        return ErrorCounts(len(reference), insertions=len(hypothesis), deletions=len(reference))
    found = kaldialign.edit_distance(reference, hypothesis)
    return ErrorCounts(len(reference), found["ins"], found["del"], found["sub"])
