"""Dividing a long aligned text into sentences."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from asrtrain.decoder.word_times import TimedWord
from asrtrain.runtime.transcripts import end_of

# With the full stops of Armenian, Arabic, Devanagari, Ethiopic, Khmer, Burmese and CJK scripts.
_SENTENCE_END = re.compile(
    r"[.?!\u2026\u0589\u061f\u06d4\u0964\u0965\u1362\u17d4\u104b\u3002\uff01\uff1f]\W*$"
)
_LONGEST, _PAUSE = 15.0, 0.7  # seconds


def ends_sentence(written: str) -> bool:
    return _SENTENCE_END.search(written) is not None


def find_sentences(words: Sequence[TimedWord]) -> Iterator[slice]:
    """They end at punctuation. One that is too long for a sentence is divided at its pauses."""
    ends = [n for n, word in enumerate(words[:-1], 1) if ends_sentence(word.word)]
    for first, end in pairwise([0, *ends, len(words)]):
        cuts = []
        if end_of(words[end - 1]) - words[first].start > _LONGEST:
            cuts = [n for n in range(first + 1, end) if _pause_before(words, n) >= _PAUSE]
        for part in pairwise([first, *cuts, end]):
            yield from _short_enough(words, *part)


def _short_enough(words: Sequence[TimedWord], first: int, end: int) -> Iterator[slice]:
    """Each cut is in the longest pause of the next stretch, away from its ends."""
    while end - first > 1 and end_of(words[end - 1]) - words[first].start > _LONGEST:
        last = next(
            n for n in range(first, end) if end_of(words[n]) - words[first].start > _LONGEST
        )
        choices = range(first + 1 + (last - first) // 4, max(first + 1, last) + 1)
        cut = max(choices, key=lambda n: (round(_pause_before(words, n), 3), -n))
        yield slice(first, cut)
        first = cut
    yield slice(first, end)


def _pause_before(words: Sequence[TimedWord], position: int) -> float:
    return words[position].start - end_of(words[position - 1])
