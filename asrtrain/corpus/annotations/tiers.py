"""What every kind of annotation file is read into, and written from."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

Format = Literal["textgrid", "eaf", "other"]

UTTERANCES, WORDS, PHONES = "utterances", "words", "phones"
UNTRANSCRIBED = "untranscribed"

# In seconds.
_PAUSE = 0.5
_LONGEST_UTTERANCE = 15.0


class Label(NamedTuple):
    """Times are in seconds."""

    start: float
    end: float
    text: str


class Tier(NamedTuple):
    """Subtitles and label tracks have one tier with no name."""

    name: str
    labels: Sequence[Label]
    participant: str = ""
    is_dependent: bool = False


class Medium(NamedTuple):
    """A linked recording: the places where it may be, and its own time at the labels' zero."""

    paths: tuple[Path, ...]
    offset: float


class Annotations(NamedTuple):
    format: Format
    tiers: Sequence[Tier]
    media: Sequence[Medium] = ()


def tier_name(speaker: str, content: str) -> str:
    """As Montreal Forced Aligner names them."""
    return f"{speaker} - {content}" if speaker else content


def split_at_pauses(words: Sequence[Label]) -> Iterator[Sequence[Label]]:
    """The words of each utterance. One that would be too long is cut at its widest gap."""
    first = 0
    for at, (word, following) in enumerate(pairwise(words), 1):
        if following.start - word.end >= _PAUSE:
            cut = at
        elif following.end - words[first].start > _LONGEST_UTTERANCE:
            later = range(at, (first + at) // 2, -1)
            cut = max(later, key=lambda n: round(words[n].start - words[n - 1].end, 3))
        else:
            continue
        yield words[first:cut]
        first = cut
    if words:
        yield words[first:]
