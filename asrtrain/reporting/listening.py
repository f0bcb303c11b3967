"""Fills in listen.html: the stretches of a forced alignment that fit worst, to be heard."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from asrtrain.corpus.audio_source import AudioSource
from asrtrain.decoder.word_times import TimedWord
from asrtrain.reporting.clips import MAX_SECONDS, Clip, Excerpt, read_clips
from asrtrain.reporting.templates import render
from asrtrain.runtime.transcripts import end_of, on_one_line

LISTENING_PAGE = "listen.html"

_REACH = 4  # seconds to either side of the worst moment
_MOST_STRETCHES = MAX_SECONDS // (2 * _REACH)
_SHORTEST_PAUSE = 0.25


class Stretch(NamedTuple):
    """Times are the recording's, and `time` is the worst moment."""

    misfit: float
    place: str
    source: AudioSource
    start: float
    end: float
    time: float
    words: list[TimedWord]

    def with_pauses(self) -> Iterator[TimedWord]:
        """A pause is an empty word. It may hold speech that the transcript lacks."""
        reached = self.start
        for word in [*self.words, TimedWord("", self.end, 0, 1)]:
            if word.start - reached >= _SHORTEST_PAUSE or reached <= self.time < word.start:
                yield TimedWord("", reached, word.start - reached, 1)
            if word.word:
                yield word
            reached = end_of(word)


class DoubtfulStretches:
    """Keeps the worst of those that it is given."""

    def __init__(self) -> None:
        self._worst: list[Stretch] = []

    def add(
        self, place: str, whole: Excerpt, words: Sequence[TimedWord], misfit: float, time: float
    ) -> None:
        """Takes what lies near `time`, of all the `words` in `whole`, which are in order.

        Nothing outside `whole` is heard, as it may be private.
        """
        start, end = max(whole.start, time - _REACH), min(whole.end, time + _REACH)
        near, stop = [], bisect_left(words, end, key=lambda word: word.start)
        for word in words[bisect_right(words, start, key=end_of) : stop]:
            # An edge moves inwards rather than cut a word, unless that is the worst one.
            if word.start < start and start > whole.start and end_of(word) <= time:
                start = end_of(word)
            elif end_of(word) > end and end < whole.end and word.start > time:
                end = word.start
            else:
                first, last = max(start, word.start), min(end, end_of(word))
                near.append(replace(word, start=first, duration=last - first))
        stretch = Stretch(misfit, on_one_line(place), whole.source, start, end, time, near)
        insort(self._worst, stretch, key=lambda stretch: -stretch.misfit)
        del self._worst[_MOST_STRETCHES:]

    def page(self, embed_audio: bool, allow_commands: bool) -> str:
        excerpts = [Excerpt(stretch.source, stretch.start, stretch.end) for stretch in self._worst]
        clips = read_clips(excerpts, allow_commands) if embed_audio else [Clip()] * len(excerpts)
        return render(
            "listen.html",
            {"clock": _clock},
            title="Doubtful stretches",
            stretches=[*zip(self._worst, clips, strict=True)],
            has_audio=any(clip.flac for clip in clips),
        )


def _clock(seconds: float) -> str:
    """As ELAN shows a time."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"
