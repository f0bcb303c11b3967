"""Streaming with a model that needs whole phrases: each is transcribed when it ends."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from asrtrain.corpus.audio_file import INT16_SCALE
from asrtrain.runtime.live.gate import Hop
from asrtrain.runtime.live.hops import HOP
from asrtrain.runtime.live.utterances import UtteranceDecoder, Words
from asrtrain.runtime.transcripts import Transcript

# In hops.
_LONGEST, _LEAST_AT_A_CUT = round(15 / HOP), round(5 / HOP)
_QUIET = 3  # a phrase that is too long is cut in the middle of its quietest run of so many
_HELD_BACK = 2  # at a pause, since they may hold the start of speech that is yet to be noticed


class PhraseDecoder(UtteranceDecoder):
    def __init__(self, transcribe: Callable[[np.ndarray, int], Transcript], rate: int) -> None:
        self._transcribe, self._rate = transcribe, rate
        self._hops: list[Hop] = []
        self._has_speech = False

    def accept(self, hop: Hop) -> Iterator[Words]:
        if self._hops and self._hops[-1].end != hop.first:
            self._hops = []
        self._hops.append(hop)
        self._has_speech = True
        if len(self._hops) >= _LONGEST:
            later = self._hops[_LEAST_AT_A_CUT:]
            powers = [np.var(each.samples) if len(each.samples) else 0 for each in later]
            quietest = int(np.convolve(powers, np.ones(_QUIET), "valid").argmin())
            yield self._take(_LEAST_AT_A_CUT + quietest + _QUIET // 2 + 1)

    def pause(self, until: float) -> Iterator[Words]:
        if self._has_speech:
            self._has_speech = False
            yield self._take(max(1, len(self._hops) - _HELD_BACK))

    def finish(self) -> Iterator[Words]:
        if self._has_speech:
            yield self._take(len(self._hops))

    def _take(self, count: int) -> Words:
        phrase, self._hops = self._hops[:count], self._hops[count:]
        samples = np.concatenate([hop.samples for hop in phrase]) / INT16_SCALE
        words, offset = self._transcribe(samples, self._rate).words, phrase[0].first / self._rate
        return tuple(replace(word, start=word.start + offset) for word in words)
