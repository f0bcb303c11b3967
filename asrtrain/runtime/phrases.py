"""Dividing a long recording into phrases, at the pauses between words or stretches of speech."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrtrain.features.vad import Frames

# All in seconds.
_LONGEST_UNDIVIDED = 10.0
_MOST_LEFT_OUT = 1.0
_LEAST_PAUSE = 0.25
_SURE_PAUSE = 0.5
_LEAST_PHRASE = 1.0
_MARGIN, _LEAST_MARGIN = 0.4, 0.08

_BELOW_BACKGROUND = 1.4  # in natural logs of power: 6 dB

Span = tuple[int, int]  # (first row, number of rows)


class Phrase(NamedTuple):
    """Its rows, which take in a little of the pause to either side, and its words by position."""

    rows: slice
    words: slice


def is_one_phrase(frames: Frames, seconds: float, frame_shift: float) -> bool:
    """Whether these are the frames of a short recording, with little left out."""
    return seconds <= min(_LONGEST_UNDIVIDED, len(frames) * frame_shift + _MOST_LEFT_OUT)


def find_phrases(words: Sequence[Span], frames: Frames, frame_shift: float) -> list[Phrase]:
    """The length of a pause includes the frames that were left out of it."""
    if not words:
        return []
    starts, ends = [first for first, _ in words], [first + count for first, count in words]
    numbers, firsts = frames.numbers, [0]
    for word in range(1, len(words)):
        pause = (numbers[starts[word]] - numbers[ends[word - 1] - 1]) * frame_shift
        sides = ends[word - 1] - starts[firsts[-1]], ends[-1] - starts[word]
        long_enough = min(sides) * frame_shift >= _LEAST_PHRASE
        if pause >= (_LEAST_PAUSE if long_enough else _SURE_PAUSE):
            firsts.append(word)
    cuts = [0, *(_cut(numbers, ends[word - 1], starts[word]) for word in firsts[1:]), len(numbers)]
    phrases, loudness = [], frames.levels.mean(axis=1)
    for (first, end), room in zip(pairwise([*firsts, len(words)]), pairwise(cuts), strict=True):
        rows = _with_margins(starts[first], ends[end - 1], room, loudness, frame_shift)
        phrases.append(Phrase(rows, slice(first, end)))
    return phrases


def split_at_gaps(spans: Sequence[Span], frames: Frames) -> list[Span]:
    """A pause that the VAD left out whole does not show in the scores."""
    gaps, parts = 1 + np.flatnonzero(np.diff(frames.numbers) > 1), []
    for first, count in spans:
        edges = [first, *gaps[(gaps > first) & (gaps < first + count)].tolist(), first + count]
        parts += [(start, end - start) for start, end in pairwise(edges)]
    return parts


def with_word_moved(first: Phrase, second: Phrase) -> list[Phrase]:
    """The last word of one phrase becomes the first of the next."""
    position = second.words.start - 1
    return [
        Phrase(first.rows, slice(first.words.start, position)),
        Phrase(second.rows, slice(position, second.words.stop)),
    ]


def widest_gap(words: Sequence[Span], low: int, high: int) -> int:
    """The row from `low` to `high` that is furthest from any word, for speech with no pauses."""
    ends = [0, *(first + count for first, count in words)]
    starts = [*(first for first, _ in words), high]
    gaps = [(max(end, low), min(start, high)) for end, start in zip(ends, starts, strict=True)]
    first, last = max(gaps, key=lambda gap: gap[1] - gap[0])
    return (first + last) // 2 if first <= last else high


def _with_margins(
    start: int, end: int, room: tuple[int, int], loudness: np.ndarray, frame_shift: float
) -> slice:
    """A margin stops short where the background drops away, as it does at an edit."""
    least, most = round(_LEAST_MARGIN / frame_shift), round(_MARGIN / frame_shift)
    low, high = max(room[0], start - most), min(room[1], end + most)
    start, end = max(low, start - least), min(high, end + least)
    floor = loudness[start:end].min() - _BELOW_BACKGROUND
    too_quiet = low + np.flatnonzero(loudness[low:high] < floor)
    before, after = too_quiet[too_quiet < start], too_quiet[too_quiet >= end]
    return slice(int(before.max(initial=low - 1)) + 1, int(after.min(initial=high)))


def _cut(numbers: np.ndarray, end: int, start: int) -> int:
    """Where most was left out of a pause, or else its middle."""
    steps = np.diff(numbers[end - 1 : start + 1])
    return end + int(steps.argmax()) if steps.max(initial=1) > 1 else (end + start) // 2
