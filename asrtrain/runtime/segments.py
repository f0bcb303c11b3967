"""Cutting long utterances into short ones whose transcripts fit."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.logs import progress
from asrtrain.corpus.audio import stream_segment
from asrtrain.corpus.candidates import Candidate, Problem
from asrtrain.corpus.data_dir import DataDir, Utterance
from asrtrain.corpus.ids import assign_ids
from asrtrain.decoder.aligner import AlignmentError
from asrtrain.decoder.word_times import TimedWord
from asrtrain.runtime.forced_alignment import ForcedAligner
from asrtrain.runtime.transcripts import end_of

_MARGIN = 0.5  # seconds of the pause on either side
_SHORTEST = 0.3  # seconds
_MOST_DEVIATIONS = 4.0  # of a segment's gap, above the median of all
_MAD_TO_DEVIATION, _LEAST_SPREAD = 1.48, 0.25  # the latter as a share of the median


class Segment(NamedTuple):
    """Part of the utterance `whole`. Times are the recording's."""

    whole: Utterance
    start: float
    end: float
    words: tuple[str, ...]
    loglike_gap: float = 0.0


@dataclass
class Segmentation:
    segments: list[Segment] = field(default_factory=list)
    dropped: list[Problem] = field(default_factory=list)
    unspoken_words: int = 0
    untranscribed_seconds: float = 0.0
    misfits: int = 0

    def drop(self, utt: Utterance, kind: str, message: str) -> None:
        self.dropped.append(Problem(kind, message, utt.id))


def find_segments(
    aligner: ForcedAligner, data: DataDir, utterances: Sequence[Utterance], allow_commands: bool
) -> Segmentation:
    found = Segmentation()
    for utt in progress(utterances, "Cutting", "recordings"):
        source, start = data.recordings[utt.recording], utt.start or 0.0
        blocks = stream_segment(source, aligner.sample_rate, utt.start, utt.end, allow_commands)
        try:
            aligned = aligner.align(blocks, " ".join(utt.words or ()), start)
        except AlignmentError as error:
            found.unspoken_words += len(utt.words or ())
            found.drop(utt, "not aligned", f"{error}. Check that the text is this recording's.")
            continue
        for position, words, time in aligned.unspoken:
            found.unspoken_words += len(words)
            place = f"after {time:.2f} s, from word {position + 1}"
            found.drop(utt, "unspoken text", f"{place}: {' '.join(words)}")
        for first, last in aligned.untranscribed:
            found.untranscribed_seconds += last - first
            found.drop(utt, "untranscribed speech", f"{first:.2f} to {last:.2f} s")
        sentences = [sentence.words for sentence in aligned.sentences]
        segments = with_margins(utt, sentences, aligned.untranscribed, start + aligned.seconds)
        for segment, sentence in zip(segments, aligned.sentences, strict=True):
            found.segments.append(segment._replace(loglike_gap=sentence.mean_gap))
    _drop_misfits(found)
    return found


def with_margins(
    utt: Utterance,
    sentences: Sequence[Sequence[TimedWord]],
    other_speech: Iterable[tuple[float, float]],
    end: float,
) -> list[Segment]:
    """A margin reaches at most halfway to the next speech. `end` is that of the utterance."""
    spans = [(words[0].start, end_of(words[-1])) for words in sentences]
    speech = [(-math.inf, -math.inf), *sorted([*spans, *other_speech]), (math.inf, math.inf)]
    segments = []
    for span, words in zip(spans, sentences, strict=True):
        before, after = speech[bisect_left(speech, span) - 1], speech[bisect_right(speech, span)]
        low = max(utt.start or 0.0, span[0] - _MARGIN, (before[1] + span[0]) / 2)
        high = min(math.floor(100 * end) / 100, span[1] + _MARGIN, (span[1] + after[0]) / 2)
        said = tuple(word.word for word in words)
        segments.append(Segment(utt, round(low, 2), round(high, 2), said))
    return segments


def _drop_misfits(found: Segmentation) -> None:
    gaps = np.array([segment.loglike_gap for segment in found.segments] or [0.0])
    median = np.median(gaps)
    spread = max(_MAD_TO_DEVIATION * np.median(np.abs(gaps - median)), _LEAST_SPREAD * median)
    kept = []
    for segment in found.segments:
        utt, start, end, words, gap = segment
        if gap <= median + _MOST_DEVIATIONS * spread and end - start >= _SHORTEST:
            kept.append(segment)
        else:
            found.misfits += 1
            found.drop(utt, "bad fit", f"{start:.2f} to {end:.2f} s: {' '.join(words)}")
    found.segments = kept


def segmented(
    data: DataDir,
    path: Path,
    segments: Sequence[Segment],
    uncut: Sequence[Utterance],
    seconds: Mapping[str, float],
) -> tuple[DataDir, dict[str, float]]:
    """The segments and the `uncut` utterances as a data dir, and the seconds of each."""
    utterances = [
        utt if utt.end is not None else replace(
            utt, start=utt.start or 0.0, end=round((utt.start or 0.0) + seconds[utt.id], 3)
        )
        for utt in uncut
    ]  # fmt: skip
    for whole, start, end, words, _ in segments:
        name = f"{whole.id}-{round(100 * start):07d}"
        utterances.append(replace(whole, id=name, words=words, start=start, end=end))
    named = [Candidate(utt.id, utt.id, None, None, utt.speaker) for utt in utterances]
    renamed = {
        key: replace(utt, id=key, speaker=speaker)
        for utt, (key, speaker) in zip(utterances, assign_ids(named, has_ids=True), strict=True)
    }
    lengths = {key: (utt.end or 0) - (utt.start or 0) for key, utt in renamed.items()}
    return replace(data, utterances=renamed).subset(path, renamed), lengths
