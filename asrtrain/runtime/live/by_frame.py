"""Streaming frame by frame: partial results, and endpointing by rules like Kaldi's."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from asrtrain.decoder.decoder import Decoded
from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.vad import locate_rows
from asrtrain.lang.words import is_pause
from asrtrain.model.word_search import WordSearch
from asrtrain.runtime.live.gate import Hop
from asrtrain.runtime.live.scoring import OnlineScorer, Scored
from asrtrain.runtime.live.utterances import UtteranceDecoder, Words
from asrtrain.runtime.phrases import widest_gap

# An utterance ends after (seconds of pause, if ending costs no more than this, once it is so long).
_ENDPOINTS = ((0.5, 2.0, 0.0), (1.0, 8.0, 0.0), (1.5, math.inf, 0.0), (0.3, math.inf, 10.0))
# In seconds.
_LONGEST = 20.0  # Then it is cut between two words, from _CUT[0] to _CUT[1] before its end.
_CUT = (4.0, 1.0)
_LONGEST_WORDLESS = 3.0
_OVERLAP = 0.2  # of a pause is searched again, since the next word may have begun in it
_SHORTEST = 0.1


class FrameDecoder(UtteranceDecoder):
    """`final_words` gives an utterance's words after any rescoring, timed from its start."""

    def __init__(
        self,
        scorer: OnlineScorer,
        search: WordSearch,
        final_words: Callable[[Decoded], list[TimedWord]],
    ) -> None:
        self._scorer, self._words, self._final_words = scorer, search, final_words
        self._decoder, self._step = search.decoder, search.step_seconds
        self._search = self._decoder.new_search()
        self._start_utterance()

    def accept(self, hop: Hop) -> Iterator[Words]:
        self._advance(self._scorer.accept(hop))
        if len(self._numbers):
            yield from self._endpoint((self._numbers[-1] + 1) * self._step)

    def pause(self, until: float) -> Iterator[Words]:
        self._advance(self._scorer.flush())
        if len(self._numbers):
            yield from self._endpoint(until, overlap=0)

    def finish(self) -> Iterator[Words]:
        self._advance(self._scorer.flush())
        yield self._end_utterance(len(self._numbers))

    def _start_utterance(self) -> None:
        self._search.init_decoding()
        self._scores: list[np.ndarray] = []
        self._numbers = np.zeros(0, np.int64)  # of the steps in the stream, which skip long pauses
        self._spans: list[tuple[int, int]] = []  # (first step, steps) of the best path's words
        self._final_cost, self.partial = math.inf, ()

    def _advance(self, scored: Scored) -> None:
        scores, numbers = scored
        if not len(scores):
            return
        self._decoder.advance(self._search, scores)
        self._scores.append(scores)
        self._numbers = np.concatenate([self._numbers, numbers])
        path = self._decoder.partial_path(self._search)
        words = [word for word in self._words.partial_words(path) if not is_pause(word[0] or "")]
        self._spans = [(first, steps) for _, first, steps in words]
        self._final_cost = path.final_relative_cost
        self.partial = tuple(
            self._located(name, first, steps, 0.0) for name, first, steps in words if name
        )

    def _pause_in(self, now: float) -> float:
        """The seconds since the last word, or else since the utterance began."""
        last = sum(self._spans[-1]) - 1 if self._spans else 0
        return float(now - (self._numbers[last] + 1) * self._step)

    def _endpoint(self, now: float, overlap: float = _OVERLAP) -> Iterator[Words]:
        pause, steps = self._pause_in(now), len(self._numbers)
        if self._spans:
            has_ended = any(
                pause >= least_pause and self._final_cost <= cost and steps * self._step >= length
                for least_pause, cost, length in _ENDPOINTS
            )
        else:
            has_ended = pause >= _LONGEST_WORDLESS
        if has_ended:
            last_word_end = sum(self._spans[-1]) if self._spans else 0
            yield self._end_utterance(max(last_word_end, steps - self._steps(overlap)))
        elif steps >= self._steps(_LONGEST):
            low, high = (steps - self._steps(seconds) for seconds in _CUT)
            yield self._end_utterance(widest_gap(self._spans, low, high))

    def _end_utterance(self, cut: int) -> Words:
        """The steps from `cut` on begin the next."""
        if not self._scores:
            return ()
        scores, numbers = np.concatenate(self._scores), self._numbers
        decoded = None
        if len(scores) >= self._steps(_SHORTEST):
            # The lattice is rescored acoustically, which costs far less than a second search.
            decoded = self._decoder.finish(self._search, self._scorer.whole_utterance())
        words = []
        for word in self._final_words(decoded) if decoded else ():
            first, steps = self._steps(word.start), self._steps(word.duration)
            # Rescoring may have moved a boundary. A word belongs where its middle is.
            if first + steps / 2 < cut and not is_pause(word.word):
                words.append(
                    self._located(word.word, first, min(steps, cut - first), word.confidence)
                )
        self._start_utterance()
        self._scorer.begin_utterance(len(scores) - cut)
        self._advance((scores[cut:].copy(), numbers[cut:]))
        return tuple(words)

    def _located(self, word: str, first: int, steps: int, confidence: float) -> TimedWord:
        return TimedWord(word, *locate_rows(self._numbers, first, steps, self._step), confidence)

    def _steps(self, seconds: float) -> int:
        return round(seconds / self._step)
