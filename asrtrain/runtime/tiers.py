"""Recognised or aligned words as the tiers of an annotation file."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from asrtrain.corpus.annotations.speech_tiers import utterance_of
from asrtrain.corpus.annotations.tiers import (
    PHONES,
    UNTRANSCRIBED,
    UTTERANCES,
    WORDS,
    Label,
    Tier,
    split_at_pauses,
    tier_name,
)
from asrtrain.corpus.candidates import Candidate
from asrtrain.decoder.word_times import TimedWord
from asrtrain.runtime.aligned import AlignedUtterance
from asrtrain.runtime.forced_alignment import LONGEST_FORCED
from asrtrain.runtime.transcripts import end_of

T = TypeVar("T")
Part = tuple[Candidate, AlignedUtterance]

_MARK = "???"  # With no letter or digit, it is never imported as speech.

# In seconds.
_MARGIN = 0.2  # of the pause on either side, so that an utterance can be heard and trained on


def utterances_at_pauses(words: Sequence[TimedWord], seconds: float, unspaced: bool) -> list[Label]:
    """In whole milliseconds, which every format can hold."""
    tight = [utterance_of(group, unspaced) for group in split_at_pauses(_labels(words))]
    middles = [(first.end + second.start) / 2 for first, second in itertools.pairwise(tight)]
    limits = itertools.pairwise([0.0, *middles, int(1000 * seconds) / 1000])
    return [
        Label(round(max(start - _MARGIN, low), 3), round(min(end + _MARGIN, high), 3), text)
        for (start, end, text), (low, high) in zip(tight, limits, strict=False)
    ]


def word_and_phone_tiers(parts: Sequence[Part], taken: Collection[str] = ()) -> Iterator[Tier]:
    """A pair for each speaker of an annotation file, or one for all. No name is among `taken`.

    A third tier marks any speech that the text lacks.
    """
    speakers = defaultdict(list)
    for utt, aligned in parts:
        speakers[(utt.origin.heading, utt.origin.speaker) if utt.origin else ("", "")].append(
            aligned
        )
    taken = set(taken)
    for (heading, speaker), said in speakers.items():
        for layer in _layers(said, _extent):
            words, phones = _free_names(heading, (WORDS, PHONES), taken)
            yield Tier(words, _labels(word for utt in layer for word in utt.words), speaker)
            yield Tier(phones, _labels(phone for utt in layer for phone in utt.phones), speaker)
            if spans := [span for utt in layer for span in utt.untranscribed]:
                marks = [Label(round(start, 6), round(end, 6), _MARK) for start, end in spans]
                yield Tier(_free_names(heading, (UNTRANSCRIBED,), taken)[0], marks, speaker)


def utterance_tiers(
    given: Sequence[Candidate], parts: Sequence[Part], seconds: float, unspaced: bool
) -> Iterator[Tier]:
    """The utterances as they were given, but a long text without times is cut at its pauses."""
    speakers: dict[str, list[Label]] = defaultdict(list)
    whole = {utt: aligned for utt, aligned in parts if utt.start is None}
    for utt in given:
        heading = utt.origin.heading if utt.origin else "" if utt.start is None else utt.speaker
        label = Label(utt.start or 0.0, utt.end or seconds, " ".join((utt.text or "").split()))
        if utt in whole and seconds > LONGEST_FORCED:
            speakers[heading] += utterances_at_pauses(whole[utt].words, seconds, unspaced)
        elif label.start < label.end:
            speakers[heading].append(label)
    taken: set[str] = set()
    for heading, labels in speakers.items():
        for layer in _layers(labels, lambda label: (label.start, label.end)):
            yield Tier(_free_names(heading, (UTTERANCES,), taken)[0], layer)


def _extent(utt: AlignedUtterance) -> tuple[float, float]:
    spans = [(utt.words[0].start, end_of(utt.words[-1])), *utt.untranscribed]
    return min(start for start, _ in spans), max(end for _, end in spans)


def _layers(items: Iterable[T], span: Callable[[T], tuple[float, float]]) -> list[list[T]]:
    """What overlaps, as in a conversation, goes on a further tier."""
    layers: list[list[T]] = []
    for item in sorted(items, key=span):
        free = (layer for layer in layers if round(span(layer[-1])[1] - span(item)[0], 7) <= 0)
        if (layer := next(free, None)) is None:
            layers.append(layer := [])
        layer.append(item)
    return layers


def _free_names(heading: str, contents: Sequence[str], taken: set[str]) -> list[str]:
    suffixes = itertools.chain([""], (f" {number}" for number in itertools.count(2)))
    choices = ([tier_name(heading, content) + end for content in contents] for end in suffixes)
    taken.update(names := next(filter(taken.isdisjoint, choices)))
    return names


def _labels(words: Iterable[TimedWord]) -> list[Label]:
    """Rounding must not make neighbours overlap."""
    labels, reached = [], 0.0
    for word in words:
        start = max(reached, round(word.start, 6))
        reached = max(round(end_of(word), 6), round(start + 1e-6, 6))
        labels.append(Label(start, reached, word.word))
    return labels
