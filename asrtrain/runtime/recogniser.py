"""Audio in, words with times and confidences out."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asrtrain.base.conf_files import resolve
from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import AudioSource, stream_audio
from asrtrain.decoder.decoder import Decoded
from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.vad import Frames, whole_rows
from asrtrain.lang.words import is_pause
from asrtrain.model.folder import LM, ModelFolder
from asrtrain.model.model import Model
from asrtrain.model.word_search import WordSearch
from asrtrain.runtime.acoustics import Acoustics, Scoring
from asrtrain.runtime.audio_inputs import CountedBlocks, mono_samples
from asrtrain.runtime.live.by_frame import FrameDecoder
from asrtrain.runtime.live.by_phrase import PhraseDecoder
from asrtrain.runtime.live.scoring import OnlineScorer
from asrtrain.runtime.live.stream import LiveStream
from asrtrain.runtime.phrases import Span, find_phrases, is_one_phrase, split_at_gaps, widest_gap
from asrtrain.runtime.rescorer import Rescorer
from asrtrain.runtime.transcripts import Transcript

# In seconds.
_WINDOW = 30.0
_UNSETTLED = 2.0  # at the end of a window, where what follows may still change the words
_SHORTEST_SPEECH = 0.1
_SEARCHED_PAUSE = 0.12  # at each end of a long recording's phrase. CMVN takes in more.


class Recogniser:
    """Transcribes files and arrays with a model folder. Threads may share one.

        recogniser = asrtrain.Recogniser("out/model")
        recogniser.transcribe("new.mp3").text
        recogniser.transcribe(samples, sample_rate=44100).words

    Keywords such as `lm_weight` and `beam` override the search options stored in the model.
    """

    def __init__(
        self, model: str | os.PathLike[str], *, device: str = "cpu", **search: Any
    ) -> None:
        self._model = loaded = Model.load(Path(model), device)
        settings, graph = loaded.folder.settings, loaded.folder.graph
        options = resolve(settings.search, (), search)
        self.sample_rate = settings.features.sample_rate
        self._frame_shift = settings.features.seconds_per_frame
        self._silero_vad, self._unspaced = settings.silero_vad, settings.unspaced
        loaded.units.check_graph(graph)
        self._search = WordSearch(graph, loaded, options, self._frame_shift)
        self._calibration = settings.calibration
        # Last, because a network may be slow to load and a mistake should show at once.
        self._acoustics = Acoustics(loaded)
        self._rescore = _second_pass(loaded.folder, device, search)

    def transcribe(
        self, audio: str | os.PathLike[str] | ArrayLike, sample_rate: float | None = None
    ) -> Transcript:
        """Takes a file, or an array with its `sample_rate`: floats from -1 to 1, or integers."""
        blocks: Iterable[np.ndarray]
        if isinstance(audio, str | os.PathLike):
            if sample_rate is not None:
                raise UserError("A file states its own sample rate. Leave out sample_rate.")
            blocks = stream_audio(AudioSource(Path(audio)), self.sample_rate)
        else:
            blocks = [mono_samples(audio, sample_rate, self.sample_rate)]
        counted = CountedBlocks(blocks)
        words = tuple(self._words(counted))
        return Transcript(words, counted.samples / self.sample_rate, self._unspaced)

    def stream(self, sample_rate: float) -> LiveStream:
        """Recognises audio at this rate as it arrives. Any number of streams may run at once."""
        model, settings = self._model, self._model.folder.settings
        framing, context = settings.features.online(), model.spec.context
        if framing is None or context is None:
            return LiveStream(
                PhraseDecoder(self.transcribe, self.sample_rate), settings, sample_rate
            )
        decoder = FrameDecoder(
            OnlineScorer(model, framing, context), self._search, self._final_words
        )
        return LiveStream(decoder, settings, sample_rate)

    def _final_words(self, decoded: Decoded) -> list[TimedWord]:
        words = self._search.times(self._rescore(decoded))
        return [replace(word, confidence=self._calibrated(word.confidence)) for word in words]

    def _calibrated(self, confidence: float) -> float:
        return float(self._calibration(confidence)) if self._calibration else confidence

    def _words(self, blocks: CountedBlocks) -> Iterator[TimedWord]:
        """Of a short recording whole, or of a long one's phrases, found a window at a time."""
        window, held = self._frames(_WINDOW), self._acoustics.vad.no_frames()
        for frames in self._acoustics.speech_frames(blocks, self._silero_vad):
            held = Frames.joined([held, frames])
            while len(held) > window:
                phrases, used = self._finished_phrases(held[:window])
                yield from (word for phrase in phrases for word in self._words_in(phrase))
                held = held[used:]
        if is_one_phrase(held, blocks.samples / self.sample_rate, self._frame_shift):
            yield from self._words_in(held, whole=True)
        elif len(held):
            found = find_phrases(self._speech_in(held), held, self._frame_shift)
            yield from (word for phrase in found for word in self._words_in(held[phrase.rows]))

    def _finished_phrases(self, window: Frames) -> tuple[list[Frames], int]:
        """The phrases that end within a window, and how many of its rows are done with."""
        phrases = find_phrases(self._speech_in(window), window, self._frame_shift)
        if len(phrases) > 1:
            return [window[phrase.rows] for phrase in phrases[:-1]], phrases[-1].rows.start
        # With no pause to cut at, only a search can tell where a word ends.
        words = self._first_pass(window) if phrases else []
        cut = widest_gap(words, len(window) // 2, len(window) - self._frames(_UNSETTLED))
        before = [word for word in words if word[0] < cut]
        phrases = find_phrases(before, window[:cut], self._frame_shift)
        return [window[phrase.rows] for phrase in phrases], cut

    def _speech_in(self, frames: Frames) -> list[Span]:
        steps = self._search.speech(_joined(self._acoustics.score_roughly, frames))
        rows = np.round(np.array(steps) * self._model.frames_per_step, 3).tolist()
        spans = [whole_rows(first, min(count, len(frames) - first)) for first, count in rows]
        return split_at_gaps(spans, frames)

    def _first_pass(self, frames: Frames) -> list[Span]:
        decoded = self._search.decode(_joined(self._acoustics.score_roughly, frames))
        return [whole_rows(word.start, word.duration) for word in self._timed(decoded, frames)]

    def _words_in(self, phrase: Frames, whole: bool = False) -> Iterator[TimedWord]:
        if len(phrase) < self._frames(_SHORTEST_SPEECH):
            return
        scores, skipped = _joined(self._acoustics.score_phrase, phrase), 0
        trims = not whole and self._model.units.marks_every_frame
        if trims and (speech := self._search.speech(scores)):
            margin = round(_SEARCHED_PAUSE / self._search.step_seconds)
            skipped = max(0, speech[0][0] - margin)
            scores = scores[skipped : sum(speech[-1]) + margin]
        decoded = self._search.decode(scores)
        for word in self._timed(decoded and self._rescore(decoded), phrase, skipped):
            start, duration = phrase.locate(word.start, word.duration, self._frame_shift)
            yield TimedWord(word.word, start, duration, self._calibrated(word.confidence))

    def _timed(
        self, decoded: Decoded | None, frames: Frames, skipped: int = 0
    ) -> Iterator[TimedWord]:
        """The words, timed in rows of the frames. The search began after `skipped` steps."""
        for word in self._search.times(decoded) if decoded else ():
            start = word.start + skipped * self._search.step_seconds
            first, count = (round(time / self._frame_shift, 3) for time in (start, word.duration))
            if not is_pause(word.word):
                yield replace(word, start=first, duration=min(count, len(frames) - first))

    def _frames(self, seconds: float) -> int:
        return max(1, round(seconds / self._frame_shift))


def _joined(score: Scoring, frames: Frames) -> np.ndarray:
    return np.concatenate(list(score(frames.features)))


def _second_pass(
    folder: ModelFolder, device: str, search: Mapping[str, Any]
) -> Callable[[Decoded], Decoded]:
    """Weights among the `search` keywords hold for this pass too, since it has the last word."""
    if (stored := folder.settings.rescoring) is None:
        return lambda decoded: decoded
    options = resolve(replace(folder.settings.search, weights=stored.weights), (), search)
    rescoring = replace(stored, weights=options.weights)
    rescorer = Rescorer(rescoring, folder.graph.words, folder.path / LM, device)
    return lambda decoded: rescorer.rescored(decoded, rescoring)
