"""The times of a given transcript's words and phones, and how well it fits the audio."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from asrtrain.decoder.aligner import ACOUSTIC_SCALE, AlignmentError, AlignmentOptions
from asrtrain.decoder.viterbi import Trellis, through_matrix
from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.transforms import resample, steps_in
from asrtrain.features.vad import Frames, whole_rows
from asrtrain.graph.training_graphs import StateGraph
from asrtrain.model.model import Model
from asrtrain.runtime.acoustics import Acoustics, Scoring
from asrtrain.runtime.audio_inputs import CountedBlocks
from asrtrain.runtime.phrases import find_phrases, is_one_phrase
from asrtrain.runtime.pronouncing import TranscriptWords

MAX_SECONDS = 2 * 3600

# A search this wide finds its way back after a passage where text and audio differ.
_SEARCH = AlignmentOptions(beam=100, retry_beam=1000)
# How far below the best pdf an unknown word, or a pause, scores on any frame at worst. So the first
# can take any sound, and the second takes the speech that the transcript leaves out.
_UNKNOWN_GAP, _PAUSE_GAP = 3.0, 6.0
_MISFIT_SECONDS = 0.5
_MOST_STEPS_KEPT = 10_000


class AlignedUtterance(NamedTuple):
    """`misfit` is how far, in its worst half second, the aligned pdfs score below the best ones."""

    words: list[TimedWord]
    phones: list[TimedWord]
    unknown: list[str]
    seconds: float
    misfit: float
    worst_time: float


class _Path(NamedTuple):
    """Spans are (first, count) in rows of a recording's frames, and may be fractions."""

    words: list[tuple[float, float]]
    phones: list[tuple[str, float, float]]
    loglike_gaps: np.ndarray


class ForcedAligner:
    """For the transcripts whose `words` it is given."""

    def __init__(self, model: Model, words: TranscriptWords) -> None:
        settings, self._words = model.folder.settings, words
        self.sample_rate = settings.features.sample_rate
        self._frame_shift = settings.features.seconds_per_frame
        self._frames_per_step, self._scale = model.frames_per_step, model.units.scale
        self._aligner = model.units.aligner(
            words.lang, _SEARCH, self._frame_shift * self._frames_per_step
        )
        # Last, because importing torch is slow and a mistake should show at once.
        self._acoustics = Acoustics(model)

    def align(self, blocks: Iterable[np.ndarray], text: str, start: float) -> AlignedUtterance:
        """`start` is the time of the first sample. Raises AlignmentError if there is no way."""
        tokens, counted = self._words.tokens(text, self._aligner.lang), CountedBlocks(blocks)
        if not tokens:
            raise AlignmentError("the transcript has no words")
        frames = self._speech_frames(counted)
        seconds = counted.samples / self.sample_rate
        path = self._best_path([i for token in tokens for i in token.word_ids], frames, seconds)

        def timed(label: str, first: float, count: float) -> TimedWord:
            row, rows = whole_rows(first, count)
            confidence = float(np.exp(-ACOUSTIC_SCALE * path.loglike_gaps[row:][:rows].mean()))
            offset, duration = frames.locate(first, count, self._frame_shift)
            return TimedWord(label, start + offset, duration, confidence)

        words = []
        positions = pairwise(accumulate((len(token.word_ids) for token in tokens), initial=0))
        for token, (first, end) in zip(tokens, positions, strict=True):
            begins = path.words[first][0]
            words.append(timed(token.written, begins, sum(path.words[end - 1]) - begins))
        misfit, row = self._worst_stretch(path.loglike_gaps / self._scale)
        return AlignedUtterance(
            words,
            [timed(*phone) for phone in path.phones],
            [token.written for token in tokens if self._words.is_unknown(token)],
            seconds,
            misfit,
            start + int(frames.numbers[row]) * self._frame_shift,
        )

    def _speech_frames(self, blocks: CountedBlocks) -> Frames:
        parts = [self._acoustics.vad.no_frames()]
        # The transcript says that there is speech, however little it sounds like it.
        for frames in self._acoustics.speech_frames(blocks, silero_vad=False):
            parts.append(frames)
            if blocks.samples > MAX_SECONDS * self.sample_rate:
                raise AlignmentError(f"it is over {MAX_SECONDS // 3600} hours long; divide it")
        if not len(frames := Frames.joined(parts)):
            raise AlignmentError("the audio has no speech")
        return frames

    def _best_path(self, word_ids: list[int], frames: Frames, seconds: float) -> _Path:
        """A long recording is aligned twice: whole to find its phrases, and then by phrase."""
        features, acoustics = frames.features, self._acoustics
        if is_one_phrase(frames, seconds, self._frame_shift):
            return self._search(word_ids, features, acoustics.score_phrase)
        rough = self._search(word_ids, features, acoustics.score_roughly)
        path, spans = _Path([], [], rough.loglike_gaps), [whole_rows(*word) for word in rough.words]
        for rows, words in find_phrases(spans, frames, self._frame_shift):
            part = self._search(word_ids[words], features[rows], acoustics.score_phrase)
            path.words.extend((rows.start + first, count) for first, count in part.words)
            path.phones.extend((phone, rows.start + first, n) for phone, first, n in part.phones)
            path.loglike_gaps[rows] = part.loglike_gaps
        return path

    def _search(self, word_ids: list[int], features: np.ndarray, score: Scoring) -> _Path:
        aligner, step = self._aligner, self._frames_per_step
        steps = steps_in(len(features), step)
        # A long recording's scores would fill the memory, so they are computed again when needed.
        kept = list(score(features)) if steps <= _MOST_STEPS_KEPT else None

        def blocks() -> Iterable[np.ndarray]:
            scores = kept or score(features)
            return (self._floored(block, aligner.unknown_columns, _UNKNOWN_GAP) for block in scores)

        def advance(graph: StateGraph, trellis: Trellis) -> None:
            for block in blocks():
                through_matrix(self._floored(block, aligner.pause_columns, _PAUSE_GAP))(
                    graph, trellis
                )

        def in_rows(first: int, count: int) -> tuple[float, float]:
            return first * step, min(count * step, len(features) - first * step)

        found = aligner.align(word_ids, advance, steps)
        columns, gaps = found.columns, []
        for block in blocks():
            gaps.append(block.max(axis=1) - block[np.arange(len(block)), columns[: len(block)]])
            columns = columns[len(block) :]
        return _Path(
            [in_rows(*word) for word in found.words],
            [(phone, *in_rows(first, count)) for phone, first, count in aligner.phones(found)],
            resample(np.concatenate(gaps), 1 / step, len(features)),
        )

    def _worst_stretch(self, gaps: np.ndarray) -> tuple[float, int]:
        """Its mean log-likelihood gap, and its middle row."""
        width = min(len(gaps), max(1, round(_MISFIT_SECONDS / self._frame_shift)))
        means = np.convolve(gaps, np.full(width, 1 / width), "valid")
        return float(means.max()), int(means.argmax()) + width // 2

    def _floored(self, scores: np.ndarray, columns: np.ndarray, gap: float) -> np.ndarray:
        floored, floor = scores.copy(), scores.max(axis=1, keepdims=True) - gap * self._scale
        floored[:, columns] = np.maximum(scores[:, columns], floor)
        return floored
