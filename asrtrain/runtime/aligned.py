"""What forced alignment finds, and how it comes from rows of frames to seconds."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrtrain.decoder.aligner import ACOUSTIC_SCALE
from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.vad import Frames, whole_rows
from asrtrain.runtime.sentences import find_sentences
from asrtrain.runtime.transcripts import end_of

_MISFIT_SECONDS = 0.5


class Sentence(NamedTuple):
    """A short utterance, or a part of a long one.

    `misfit` is how far, in its worst half second, the aligned pdfs score below the best ones, and
    `mean_gap` is the same over all its words.
    """

    words: list[TimedWord]
    misfit: float
    worst_time: float
    mean_gap: float


class Unspoken(NamedTuple):
    """Words of the text that were not found. `position` counts the words before them."""

    position: int
    words: list[str]
    time: float  # at which the last word before them ends


class AlignedUtterance(NamedTuple):
    """`untranscribed` has the start and the end of each stretch of speech that the text lacks."""

    words: list[TimedWord]
    phones: list[TimedWord]
    unknown: list[str]
    seconds: float
    sentences: list[Sentence]
    unspoken: list[Unspoken]
    untranscribed: list[tuple[float, float]]


class AlignedRows(NamedTuple):
    """Spans are (first, count) in rows of a passage's frames, and may be fractions."""

    words: list[tuple[float, float]]
    phones: list[tuple[str, float, float]]
    loglike_gaps: np.ndarray


class Timing:
    """Takes an utterance's passages in order. `scale` is that of the model's scores."""

    def __init__(
        self, text: list[str], frames: Frames, frame_shift: float, scale: float, start: float
    ) -> None:
        self._text, self._frames, self._frame_shift = text, frames, frame_shift
        self._scale, self._start, self._reached = scale, start, 0
        self._found = AlignedUtterance([], [], [], 0.0, [], [], [])

    def add(self, path: AlignedRows, first_row: int, first_word: int, in_sentences: bool) -> None:
        frames, gaps, shift = self._frames[first_row:], path.loglike_gaps, self._frame_shift

        def timed(label: str, first: float, count: float) -> TimedWord:
            row, rows = whole_rows(first, count)
            confidence = float(np.exp(-ACOUSTIC_SCALE * gaps[row:][:rows].mean()))
            offset, duration = frames.locate(first, count, shift)
            return TimedWord(label, self._start + offset, duration, confidence)

        self._skip_to(first_word)
        self._reached += len(path.words)
        text, spans = self._text[first_word : self._reached], [whole_rows(*w) for w in path.words]
        words = [timed(word, *span) for word, span in zip(text, path.words, strict=True)]
        self._found.words.extend(words)
        self._found.phones.extend(timed(*phone) for phone in path.phones)
        parts = list(find_sentences(words)) if in_sentences else [slice(0, len(words))]
        middles = [(sum(spans[part.start - 1]) + spans[part.start][0]) // 2 for part in parts[1:]]
        for part, (low, high) in zip(parts, pairwise([0, *middles, len(gaps)]), strict=True):
            misfit, row = self._worst_stretch(gaps[low : max(high, low + 1)] / self._scale)
            time = self._start + int(frames.numbers[low + row]) * shift
            spoken = np.concatenate([gaps[first:][:count] for first, count in spans[part]])
            mean = float(spoken.mean()) / self._scale
            self._found.sentences.append(Sentence(words[part], misfit, time, mean))

    def finish(
        self, unknown: list[str], seconds: float, untranscribed: Sequence[slice]
    ) -> AlignedUtterance:
        self._skip_to(len(self._text))
        for rows in untranscribed:
            numbers = self._frames.numbers[rows]
            start, end = self._start + self._frame_shift * np.array([numbers[0], numbers[-1] + 1])
            self._found.untranscribed.append((float(start), float(end)))
        return self._found._replace(unknown=unknown, seconds=seconds)

    def _skip_to(self, position: int) -> None:
        if skipped := self._text[self._reached : position]:
            time = end_of(self._found.words[-1]) if self._found.words else self._start
            self._found.unspoken.append(Unspoken(self._reached, skipped, time))
        self._reached = position

    def _worst_stretch(self, gaps: np.ndarray) -> tuple[float, int]:
        """Its mean log-likelihood gap, and its middle row."""
        width = min(len(gaps), max(1, round(_MISFIT_SECONDS / self._frame_shift)))
        means = np.convolve(gaps, np.full(width, 1 / width), "valid")
        return float(means.max()), int(means.argmax()) + width // 2
