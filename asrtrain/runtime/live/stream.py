"""Live audio in, a transcript that grows out."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from asrtrain.base.errors import UserError
from asrtrain.model.folder import ModelSettings
from asrtrain.runtime.live.gate import SpeechGate
from asrtrain.runtime.live.hops import Hops
from asrtrain.runtime.live.utterances import UtteranceDecoder, Words
from asrtrain.runtime.transcripts import Transcript, end_of


class LiveStream:
    """One source of live audio, from `Recogniser.stream`. Times count from its first sample."""

    def __init__(
        self, decoder: UtteranceDecoder, settings: ModelSettings, sample_rate: float
    ) -> None:
        self._rate, self._unspaced = settings.features.sample_rate, settings.unspaced
        self._hops = Hops(sample_rate, self._rate)
        self._gate = SpeechGate(self._rate, settings.silero_vad)
        self._decoder: UtteranceDecoder | None = decoder
        self._utterances: list[Transcript] = []
        self._ended: Words = ()  # their words
        self._partial: Words = ()
        self._words: Words = ()  # both, joined only when either changes
        self._lock = threading.Lock()

    def accept(self, samples: ArrayLike) -> Transcript:
        """Takes the next block of any length, and returns the transcript so far.

        The words of an utterance that has not ended may still change, and have a confidence of 0.
        """
        with self._lock:
            if (decoder := self._decoder) is None:
                raise UserError(
                    "This stream has finished, or was interrupted. "
                    "Start another with Recogniser.stream."
                )
            hops = self._hops.accept(samples)
            try:
                for hop in hops:
                    self._update(list(self._decode(decoder, hop)), decoder.partial)
            except BaseException:
                # Ctrl-C may have left the search half advanced. What was shown can still be kept.
                self._decoder = None
                self._update([self._partial], ())
                raise
            return self._transcript()

    def finish(self) -> Transcript:
        """Ends the last utterance and the stream, and returns the final transcript."""
        with self._lock:
            decoder, self._decoder = self._decoder, None
            if decoder is not None:
                ended = chain(self._decode(decoder, self._hops.finish()), decoder.finish())
                self._update([self._within_audio(words) for words in ended if words], ())
            return self._transcript()

    def take_utterances(self) -> list[Transcript]:
        """The utterances that have ended since the last call. Later transcripts leave them out."""
        with self._lock:
            taken, self._utterances = self._utterances, []
            self._ended, self._words = (), self._partial
            return taken

    def _decode(self, decoder: UtteranceDecoder, samples: np.ndarray) -> Iterator[Words]:
        if not len(samples):
            return
        near_speech = self._gate.accept(samples)
        for hop in near_speech:
            yield from decoder.accept(hop)
        if not near_speech:
            yield from decoder.pause(self._gate.samples / self._rate)

    def _within_audio(self, words: Words) -> Words:
        """A search's last step may reach past the last sample."""
        excess = max(0.0, end_of(words[-1]) - self._hops.seconds)
        return (*words[:-1], replace(words[-1], duration=max(0.0, words[-1].duration - excess)))

    def _update(self, ended: list[Words], partial: Words) -> None:
        if any(ended) or partial != self._partial:
            seconds = self._gate.samples / self._rate
            self._utterances += (
                Transcript(each, seconds, self._unspaced) for each in ended if each
            )
            self._ended += tuple(chain.from_iterable(ended))
            self._partial, self._words = partial, self._ended + partial

    def _transcript(self) -> Transcript:
        return Transcript(self._words, self._hops.seconds, self._unspaced)
