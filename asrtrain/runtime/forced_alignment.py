"""The times of a given transcript's words and phones, and how well it fits the audio."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.decoder.aligner import (
    ACOUSTIC_SCALE,
    Aligner,
    AlignmentError,
    AlignmentOptions,
)
from asrtrain.decoder.viterbi import Trellis, matrix_scorer
from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.vad import EnergyVad, Frames
from asrtrain.graph.training_graphs import StateGraph
from asrtrain.hmm.segments import phone_segments
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.model.folder import LANG, NETWORK, ModelSettings
from asrtrain.model.hmm import HmmUnits
from asrtrain.model.units import load_model_outputs
from asrtrain.runtime.audio_inputs import CountedBlocks
from asrtrain.runtime.phrases import Span, find_phrases, is_one_phrase
from asrtrain.runtime.pronouncing import Pronouncer, base_phone

MAX_SECONDS = 2 * 3600

# A search this wide finds its way back after a passage where text and audio differ.
_SEARCH = AlignmentOptions(beam=100, retry_beam=1000)
# How far below the best pdf an unknown word, or a pause, scores on any frame at worst. So the first
# can take any sound, and the second takes the speech that the transcript leaves out.
_UNKNOWN_SHORTFALL, _PAUSE_SHORTFALL = 3.0, 6.0
_MISFIT_SECONDS = 0.5
_MOST_FRAMES_KEPT = 10_000

_Scoring = Callable[[np.ndarray], Iterator[np.ndarray]]


class AlignedUtterance(NamedTuple):
    """`misfit` is how far, in its worst half second, the aligned pdfs score below the best ones."""

    words: list[TimedWord]
    phones: list[TimedWord]
    unknown: list[str]
    seconds: float
    misfit: float
    worst_time: float


class _Path(NamedTuple):
    """In rows of a recording's frames."""

    words: list[Span]
    phones: list[tuple[int, int, int]]
    shortfalls: np.ndarray


class ForcedAligner:
    def __init__(self, model: Path, device: str) -> None:
        settings, network = ModelSettings.read(model), model / NETWORK
        if not isinstance(outputs := load_model_outputs(network), HmmUnits):
            raise UserError(
                f"{model} is a CTC model, which does not know where sounds begin and end. "
                "Export the network that train-dnn made, and align with that."
            )
        self.sample_rate = settings.features.sample_rate
        self._frame_shift = settings.features.seconds_per_frame
        self._listener = EnergyVad(settings.features, settings.trained_on_digital_silence)
        self._pronouncer = Pronouncer(LangDir.load(model / LANG), settings.spells_words)
        self._lang = lang = self._pronouncer.lang
        self._transitions = outputs.transitions
        self._aligner = Aligner(lang, Tree.read(network / "tree"), self._transitions, _SEARCH)
        self._pause_pdfs = self._pdfs_of([lang.optional_silence])
        noises = [phone for _, phones in lang.pronunciations[lang.oov_id] for phone in phones]
        self._unknown_pdfs = np.setdiff1d(self._pdfs_of(noises), self._pause_pdfs)
        # Last, because importing torch is slow and a mistake should show at once.
        from asrtrain.runtime.acoustics import Acoustics

        self._acoustics = Acoustics(model, settings, device)

    def align(self, blocks: Iterable[np.ndarray], text: str, start: float) -> AlignedUtterance:
        """`start` is the time of the first sample. Raises AlignmentError if there is no way."""
        tokens, counted = self._pronouncer.tokens(text), CountedBlocks(blocks)
        if not tokens:
            raise AlignmentError("the transcript has no words")
        frames = self._listen(counted)
        seconds = counted.samples / self.sample_rate
        path = self._best_path([i for token in tokens for i in token.word_ids], frames, seconds)

        def timed(label: str, first: int, count: int) -> TimedWord:
            sureness = float(np.exp(-ACOUSTIC_SCALE * path.shortfalls[first:][:count].mean()))
            first, count = frames.unbroken(first, count)
            shift = self._frame_shift
            return TimedWord(label, start + first * shift, count * shift, sureness)

        words = []
        positions = pairwise(accumulate((len(token.word_ids) for token in tokens), initial=0))
        for token, (first, end) in zip(tokens, positions, strict=True):
            row = path.words[first][0]
            words.append(timed(token.written, row, sum(path.words[end - 1]) - row))
        phones = [
            timed(base_phone(self._lang, phone), first, count)
            for phone, first, count in path.phones
            if phone != self._lang.optional_silence
        ]
        misfit, row = self._worst_stretch(path.shortfalls)
        return AlignedUtterance(
            words,
            phones,
            [token.written for token in tokens if self._pronouncer.is_unknown(token)],
            seconds,
            misfit,
            start + int(frames.numbers[row]) * self._frame_shift,
        )

    def _listen(self, blocks: CountedBlocks) -> Frames:
        parts = [self._listener.nothing()]
        for frames in self._listener.listen(blocks):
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
        path = _Path([], [], rough.shortfalls)
        for rows, words in find_phrases(rough.words, frames, self._frame_shift):
            part = self._search(word_ids[words], features[rows], acoustics.score_phrase)
            path.words.extend((rows.start + first, count) for first, count in part.words)
            path.phones.extend((phone, rows.start + first, n) for phone, first, n in part.phones)
            path.shortfalls[rows] = part.shortfalls
        return path

    def _search(self, word_ids: list[int], features: np.ndarray, score: _Scoring) -> _Path:
        # A long recording's scores would fill the memory, so they are computed again when needed.
        kept = list(score(features)) if len(features) <= _MOST_FRAMES_KEPT else None

        def advance(graph: StateGraph, trellis: Trellis) -> None:
            for block in kept or score(features):
                block = _floored(block, self._unknown_pdfs, _UNKNOWN_SHORTFALL)
                matrix_scorer(_floored(block, self._pause_pdfs, _PAUSE_SHORTFALL))(graph, trellis)

        graph = self._aligner.compiler.compile(word_ids)
        found = self._aligner.search(graph, advance, len(features))
        pdfs, shortfalls = self._transitions.pdf_of[found.transition_ids], []
        for block in kept or score(features):
            block = _floored(block, self._unknown_pdfs, _UNKNOWN_SHORTFALL)
            shortfalls.append(block.max(axis=1) - block[np.arange(len(block)), pdfs[: len(block)]])
            pdfs = pdfs[len(block) :]
        phones = phone_segments(self._transitions, found.transition_ids)
        return _Path(found.words, phones, np.concatenate(shortfalls))

    def _worst_stretch(self, shortfalls: np.ndarray) -> tuple[float, int]:
        """Its mean shortfall, and its middle row."""
        width = min(len(shortfalls), max(1, round(_MISFIT_SECONDS / self._frame_shift)))
        means = np.convolve(shortfalls, np.full(width, 1 / width), "valid")
        return float(means.max()), int(means.argmax()) + width // 2

    def _pdfs_of(self, phones: Sequence[int]) -> np.ndarray:
        return np.unique(self._transitions.pdf_of[np.isin(self._transitions.phone_of, phones)])


def _floored(scores: np.ndarray, pdfs: np.ndarray, shortfall: float) -> np.ndarray:
    floored = scores.copy()
    floored[:, pdfs] = np.maximum(scores[:, pdfs], scores.max(axis=1, keepdims=True) - shortfall)
    return floored
