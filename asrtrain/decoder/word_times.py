"""Words with times and confidences, and the CTM format."""

from collections.abc import Sequence
from dataclasses import dataclass

from asrtrain.decoder.decoder import Decoded
from asrtrain.graph.spelt_words import whole_words, word_confidences
from asrtrain.tables.symbols import SymbolTable


@dataclass(frozen=True, slots=True)
class TimedWord:
    word: str
    start: float  # seconds
    duration: float
    confidence: float

    def ctm_line(self, recording: str, channel: str, digits: int = 2) -> str:
        # Both ends are rounded, so that words that touch do not come to overlap.
        start, end = round(self.start, digits), round(self.start + self.duration, digits)
        times = f"{start:.{digits}f} {end - start:.{digits}f}"
        return f"{recording} {channel} {times} {self.word} {self.confidence:.3f}"


def timed_words(
    decoded: Decoded, spans: Sequence[tuple[int, int]], symbols: SymbolTable, frame_shift: float
) -> list[TimedWord]:
    """The best path's words, given (first frame, frames) for each one in its alignment.

    A partial path can stop in a word that the graph has not named yet, or name one that has not
    begun. The first is left out, and the second gets the last frame.
    """
    said = [symbols.symbol_of(word) for word in decoded.best.words]
    padded = [*spans, *[(len(decoded.alignment) - 1, 1)] * len(said)]
    confidences = word_confidences(said, decoded.confidences)
    return [
        TimedWord(word, first * frame_shift, frames * frame_shift, confidence)
        for word, (first, frames), confidence in zip(
            whole_words(said), padded, confidences, strict=False
        )
    ]
