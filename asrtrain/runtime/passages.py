"""Sharing a recording's frames among the passages of its text and the speech that this lacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrtrain.decoder.anchor_search import Match
from asrtrain.features.vad import whole_rows
from asrtrain.runtime.phrases import Span

# In seconds.
_NEXT_TO_WORD = 0.1  # may be that word's own sound
_LEAST_SPEECH = 0.3


class Passage(NamedTuple):
    """Words that were spoken in a row. `spans` are their rough places, from the first of `rows`."""

    rows: slice
    words: slice
    spans: list[Span]


def find_passages(
    matches: Sequence[Match], is_speech: np.ndarray, frames_per_step: float, frame_shift: float
) -> tuple[list[Passage], list[slice]]:
    """The passages, and the rows of each stretch of speech between them."""
    found = [
        [whole_rows(first * frames_per_step, n * frames_per_step) for first, n in match.spans]
        for match in matches
    ]
    ends = [0, *(min(sum(spans[-1]), len(is_speech)) for spans in found)]
    starts = [*(spans[0][0] for spans in found), len(is_speech)]
    margin, between = round(_NEXT_TO_WORD / frame_shift), []
    for end, start in zip(ends, starts, strict=True):
        speech = end + margin + np.flatnonzero(is_speech[end + margin : max(0, start - margin)])
        if len(speech) * frame_shift >= _LEAST_SPEECH:
            between.append(slice(int(speech[0]), int(speech[-1]) + 1))
        else:
            middle = 0 if not end else start if start == len(is_speech) else (end + start) // 2
            between.append(slice(max(middle, end), min(middle, start)))
    passages = []
    for match, spans, before, after in zip(matches, found, between, between[1:], strict=False):
        low, high = before.stop, after.start
        within = [(first - low, min(count, high - first)) for first, count in spans]
        words = slice(match.first_word, match.first_word + len(spans))
        passages.append(Passage(slice(low, high), words, within))
    return passages, [rows for rows in between if rows.stop > rows.start]
