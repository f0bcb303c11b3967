"""Dividing a long recording into phrases, at the pauses between words that a first pass found."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

# All in seconds.
LONGEST_UNDIVIDED = 10.0
_LEAST_PAUSE = 0.25
_SURE_PAUSE = 0.5
_LEAST_PHRASE = 1.0
_MARGIN = 0.4

Span = tuple[int, int]  # (first row, number of rows)


class Phrase(NamedTuple):
    """Its rows, which take in a little of the pause to either side, and its words by position."""

    rows: slice
    words: slice


def find_phrases(words: Sequence[Span], numbers: np.ndarray, frame_shift: float) -> list[Phrase]:
    """`numbers` holds each row's frame number, so a pause includes the frames left out of it."""
    if not words:
        return []
    starts, ends = [first for first, _ in words], [first + count for first, count in words]
    firsts = [0]
    for word in range(1, len(words)):
        pause = (numbers[starts[word]] - numbers[ends[word - 1] - 1]) * frame_shift
        sides = ends[word - 1] - starts[firsts[-1]], ends[-1] - starts[word]
        long_enough = min(sides) * frame_shift >= _LEAST_PHRASE
        if pause >= (_LEAST_PAUSE if long_enough else _SURE_PAUSE):
            firsts.append(word)
    cuts = [0, *(_cut(numbers, ends[word - 1], starts[word]) for word in firsts[1:]), len(numbers)]
    margin = round(_MARGIN / frame_shift)
    return [
        Phrase(
            slice(max(low, starts[first] - margin), min(high, ends[end - 1] + margin)),
            slice(first, end),
        )
        for (first, end), (low, high) in zip(
            pairwise([*firsts, len(words)]), pairwise(cuts), strict=True
        )
    ]


def widest_gap(words: Sequence[Span], low: int, high: int) -> int:
    """The row from `low` to `high` that is furthest from any word, for speech with no pauses."""
    ends = [0, *(first + count for first, count in words)]
    starts = [*(first for first, _ in words), high]
    gaps = [(max(end, low), min(start, high)) for end, start in zip(ends, starts, strict=True)]
    first, last = max(gaps, key=lambda gap: gap[1] - gap[0])
    return (first + last) // 2 if first <= last else high


def _cut(numbers: np.ndarray, end: int, start: int) -> int:
    """Where most was left out of a pause, or else its middle."""
    steps = np.diff(numbers[end - 1 : start + 1])
    return end + int(steps.argmax()) if steps.max(initial=1) > 1 else (end + start) // 2
