"""The times of a given transcript's words and phones, and how well it fits the audio."""

import functools
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, islice, pairwise

import numpy as np

from asrtrain.base.seeds import seeded
from asrtrain.decoder.aligner import AlignmentError, AlignmentOptions
from asrtrain.decoder.anchor_search import find_text
from asrtrain.decoder.viterbi import Trellis, through_matrix
from asrtrain.decoder.word_chain import PhoneLoop
from asrtrain.features.transforms import resample, steps_in
from asrtrain.features.vad import Frames, whole_rows
from asrtrain.graph.training_graphs import StateGraph
from asrtrain.model.model import Model
from asrtrain.runtime.acoustics import Acoustics, Scoring
from asrtrain.runtime.aligned import AlignedRows, AlignedUtterance, Timing
from asrtrain.runtime.audio_inputs import CountedBlocks
from asrtrain.runtime.feature_file import FeatureFile
from asrtrain.runtime.passages import Passage, find_passages
from asrtrain.runtime.phrases import Phrase, find_phrases, is_one_phrase, with_word_moved
from asrtrain.runtime.pronouncing import TranscriptWords, WrittenWord
from asrtrain.runtime.sentences import ends_sentence

LONGEST_FORCED = 30.0  # seconds. In a longer utterance, text and speech can be skipped.

# A search this wide finds its way back after a passage where text and audio differ.
_SEARCH = AlignmentOptions(beam=100, retry_beam=1000)
# How far below the best pdf an unknown word, or a pause, scores on any frame at worst. So the first
# can take any sound, and the second takes the speech that the transcript leaves out.
_UNKNOWN_GAP, _PAUSE_GAP = 3.0, 6.0
# A network's scores differ far less than a GMM's, so the graph's costs would outweigh them.
_HYBRID_WEIGHT = 3
_MOST_STEPS_KEPT = 10_000
_ROWS_AT_ONCE = 2520  # a whole number of steps at any usual rate
_LOOP_WORDS = 3000
_SHORT_WORD = 0.25  # seconds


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
        self._acoustics = Acoustics(model, interpolate=True)
        is_hybrid = model.scorer.counts is not None and model.units.greedy is None
        self._weight = _HYBRID_WEIGHT if is_hybrid and model.folder.refines_boundaries else 1

    def align(self, blocks: Iterable[np.ndarray], text: str, start: float) -> AlignedUtterance:
        """`start` is the time of the first sample. Raises AlignmentError if there is no way."""
        tokens, counted = self._words.tokens(text, self._aligner.lang), CountedBlocks(blocks)
        if not tokens:
            raise AlignmentError("the transcript has no words")
        with FeatureFile() as features:
            frames = self._speech_frames(counted, features)
            seconds = counted.samples / self.sample_rate
            timing = Timing(
                [token.written for token in tokens], frames, self._frame_shift, self._scale, start
            )
            if seconds <= LONGEST_FORCED:
                path = self._forced_path(tokens, features, frames, seconds)
                timing.add(path, 0, 0, in_sentences=False)
                untranscribed: list[slice] = []
            else:
                passages, untranscribed = self._find_passages(tokens, features, frames)
                for passage in passages:
                    path = self._by_phrase(tokens, features, frames, passage)
                    timing.add(path, passage.rows.start, passage.words.start, in_sentences=True)
        unknown = [token.written for token in tokens if self._words.is_unknown(token)]
        return timing.finish(unknown, seconds, untranscribed)

    def _speech_frames(self, blocks: CountedBlocks, features: FeatureFile) -> Frames:
        """They come without their features, which go to the file."""
        parts = []
        # The transcript says that there is speech, however little it sounds like it.
        for frames in self._acoustics.speech_frames(blocks, silero_vad=False):
            features.append(frames.features)
            parts.append(Frames(np.zeros((len(frames), 0)), frames.levels, frames.numbers))
        if not any(parts):
            raise AlignmentError("the audio has no speech")
        return Frames.joined(parts)

    def _forced_path(
        self, tokens: list[WrittenWord], features: FeatureFile, frames: Frames, seconds: float
    ) -> AlignedRows:
        """Several phrases are aligned twice: whole to find them, and then one by one."""
        if is_one_phrase(frames, seconds, self._frame_shift):
            return self._search(tokens, features[:], self._acoustics.score_phrase)
        rough = self._search(tokens, features[:], self._acoustics.score_roughly)
        spans = [whole_rows(*word) for word in rough.words]
        whole = Passage(slice(0, len(frames)), slice(0, len(tokens)), spans)
        return self._by_phrase(tokens, features, frames, whole, rough.loglike_gaps)

    def _find_passages(
        self, tokens: list[WrittenWord], features: FeatureFile, frames: Frames
    ) -> tuple[list[Passage], list[slice]]:
        chains = iter(self._aligner.chains([word for token in tokens for word in token.word_ids]))
        words = [
            [state for chain in islice(chains, len(token.word_ids)) for state in chain]
            for token in tokens
        ]
        blocks = (
            block
            for row in range(0, len(frames), _ROWS_AT_ONCE)
            for block in self._acoustics.score_roughly(features[row : row + _ROWS_AT_ONCE])
        )
        ends, step = [ends_sentence(token.written) for token in tokens], self._frames_per_step
        matches, in_pause = find_text(words, ends, self._loop, blocks, self._frame_shift * step)
        if not matches:
            raise AlignmentError("no part of the transcript was found in the audio")
        is_speech = ~resample(in_pause, 1 / step, len(frames))
        return find_passages(matches, is_speech, step, self._frame_shift)

    @functools.cached_property
    def _loop(self) -> PhoneLoop:
        """Of the lexicon's words. One of a short text would be little else than that text."""
        lang = self._aligner.lang
        words = seeded(0, "phone loop").choice(sorted(lang.pronunciations), _LOOP_WORDS).tolist()
        return PhoneLoop.of(self._aligner.chains(words), self._aligner.between_columns)

    def _by_phrase(
        self,
        tokens: list[WrittenWord],
        features: FeatureFile,
        frames: Frames,
        passage: Passage,
        gaps: np.ndarray | None = None,
    ) -> AlignedRows:
        """The path through a passage's rows. `gaps` are kept for the rows between its phrases."""
        frames, tokens, offset = frames[passage.rows], tokens[passage.words], passage.rows.start
        path = AlignedRows([], [], np.zeros(len(frames), np.float32) if gaps is None else gaps)

        def aligned(phrase: Phrase) -> AlignedRows:
            rows = features[offset + phrase.rows.start : offset + phrase.rows.stop]
            return self._search(tokens[phrase.words], rows, self._acoustics.score_phrase)

        phrases = find_phrases(passage.spans, frames, self._frame_shift)
        parts = list(map(aligned, phrases))
        for n in range(len(phrases) - 1):
            # The first pass may put a phrase's short first word on a noise before the pause.
            if parts[n].words[-1][1] * self._frame_shift <= _SHORT_WORD:
                moved = with_word_moved(*phrases[n : n + 2])
                with suppress(AlignmentError):
                    if _total_gap(tried := list(map(aligned, moved))) < _total_gap(
                        parts[n : n + 2]
                    ):
                        phrases[n : n + 2], parts[n : n + 2] = moved, tried
        for (rows, _), part in zip(phrases, parts, strict=True):
            path.words.extend((rows.start + first, count) for first, count in part.words)
            path.phones.extend((phone, rows.start + first, n) for phone, first, n in part.phones)
            path.loglike_gaps[rows] = part.loglike_gaps
        return path

    def _search(
        self, tokens: list[WrittenWord], features: np.ndarray, score: Scoring
    ) -> AlignedRows:
        aligner, step = self._aligner, self._frames_per_step
        steps = steps_in(len(features), step)
        # A long recording's scores would fill the memory, so they are computed again when needed.
        kept = list(score(features)) if steps <= _MOST_STEPS_KEPT else None

        def blocks() -> Iterable[np.ndarray]:
            scores = kept or score(features)
            return (self._floored(block, aligner.unknown_columns, _UNKNOWN_GAP) for block in scores)

        def advance(graph: StateGraph, trellis: Trellis) -> None:
            for block in blocks():
                scores = self._floored(block, aligner.pause_columns, _PAUSE_GAP)
                through_matrix(self._weight * scores)(graph, trellis)

        def in_rows(first: int, count: int) -> tuple[float, float]:
            return first * step, min(count * step, len(features) - first * step)

        found = aligner.align([word for token in tokens for word in token.word_ids], advance, steps)
        columns, gaps = found.columns, []
        for block in blocks():
            gaps.append(block.max(axis=1) - block[np.arange(len(block)), columns[: len(block)]])
            columns = columns[len(block) :]
        positions = pairwise(accumulate((len(token.word_ids) for token in tokens), initial=0))
        spans = ((found.words[first][0], sum(found.words[end - 1])) for first, end in positions)
        return AlignedRows(
            [in_rows(first, end - first) for first, end in spans],
            [(phone, *in_rows(first, count)) for phone, first, count in aligner.phones(found)],
            resample(np.concatenate(gaps), 1 / step, len(features)),
        )

    def _floored(self, scores: np.ndarray, columns: np.ndarray, gap: float) -> np.ndarray:
        floored, floor = scores.copy(), scores.max(axis=1, keepdims=True) - gap * self._scale
        floored[:, columns] = np.maximum(scores[:, columns], floor)
        return floored


def _total_gap(parts: list[AlignedRows]) -> float:
    return sum(float(part.loglike_gaps.sum()) for part in parts)
