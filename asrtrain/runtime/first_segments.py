"""The segments that a first model learns from, found at the ends of long utterances."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrtrain.corpus.audio import read_audio
from asrtrain.corpus.data_dir import DataDir, Utterance
from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.gain import amplified
from asrtrain.features.options import FbankOptions
from asrtrain.features.transforms import add_deltas, cepstra, moving_mean
from asrtrain.features.vad import EnergyVad, Frames
from asrtrain.gmm.long_flat_start import FRAME_SECONDS, NOWHERE, RecordingEnd, locate_words
from asrtrain.lang.lang_dir import LangDir
from asrtrain.runtime.segments import Segment, with_margins
from asrtrain.runtime.sentences import find_sentences
from asrtrain.runtime.transcripts import end_of

_RATE, _CEPSTRA = 16000, 13
# In seconds.
_IN_ALL, _SHORTEST, _LONGEST = 1200.0, 40.0, 150.0  # of the excerpts
_CMVN_WINDOW = 5.0
_LONGEST_PAUSE = 3.0
# In words.
_SPARE_TEXT, _MOST_UNSURE, _LEAST_PASSAGE = 50, 2, 8


class _Source(NamedTuple):
    """Everything here runs backwards if `direction` is -1."""

    utt: Utterance
    direction: int
    excerpt: RecordingEnd
    times: np.ndarray  # of the excerpt's frames


def first_segments(
    data: DataDir,
    utterances: Sequence[Utterance],
    seconds: Mapping[str, float],
    lang: LangDir,
    allow_commands: bool,
) -> list[Segment]:
    unit_of = {phone: n for n, phones in enumerate(lang.phone_sets, 1) for phone in phones}
    vad = EnergyVad(FbankOptions(_RATE).extractor(), keeps_digital_silence=False)
    ends, rates = [], []
    for utt in utterances:
        ways = (lang.pronunciations[word][0][1] for word in lang.word_ids(utt.words or ()))
        words = [[unit_of[phone] for phone in phones] for phones in ways]
        whole = seconds[utt.id]
        length = min(whole / 2, _LONGEST, max(_SHORTEST, _IN_ALL / 2 / len(utterances)))
        count = _SPARE_TEXT + math.ceil(2 * len(words) * length / whole)
        for direction, offset in ((1, 0.0), (-1, whole - length)):
            start, source = (utt.start or 0.0) + offset, data.recordings[utt.recording]
            samples, _ = read_audio(source, _RATE, start, start + length, allow_commands)
            frames, times = _coarse_frames(vad, samples)
            if len(frames):
                text = [word[::direction] for word in words[::direction][:count]]
                excerpt = RecordingEnd(frames[::direction], text)
                ends.append(_Source(utt, direction, excerpt, start + times[::direction]))
                rates.append(sum(map(len, words)) * length / whole / len(frames))
    if not ends:
        return []
    located = locate_words([end.excerpt for end in ends], float(np.median(rates)))
    return [
        segment
        for end, positions in zip(ends, located, strict=True)
        for words in _passages(end, positions)
        for segment in with_margins(
            end.utt, [words[part] for part in find_sentences(words)], (), end.times.max()
        )
    ]


def _coarse_frames(vad: EnergyVad, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cepstra and their deltas at the rate of the flat start, and the time of each frame."""
    frames = Frames.joined([vad.no_frames(), *vad.speech_frames(amplified([samples], _RATE))])
    shift = FbankOptions(_RATE).seconds_per_frame
    group = round(FRAME_SECONDS / shift)
    if not (count := len(frames) // group):
        return np.zeros(0), np.zeros(0)
    statics = cepstra(frames.features[: count * group], _CEPSTRA)
    statics -= moving_mean(statics, round(_CMVN_WINDOW / shift))
    coarse = add_deltas(statics, order=1).reshape(count, group, -1).mean(axis=1)
    return coarse, frames.numbers[: count * group : group] * shift


def _passages(end: _Source, positions: np.ndarray) -> Iterator[list[TimedWord]]:
    """Runs of words that were found in a row. A few that are unsure may lie within one."""
    text, sure = end.utt.words or (), positions != NOWHERE
    positions, times = positions[sure][:: end.direction], end.times[sure][:: end.direction]
    if end.direction < 0:
        positions = len(text) - 1 - positions
    moves = np.diff(positions)
    breaks = (moves < 0) | (moves > 1 + _MOST_UNSURE) | (np.diff(times) > _LONGEST_PAUSE)
    for low, high in pairwise([0, *(np.flatnonzero(breaks) + 1), len(positions)]):
        if high == low or positions[high - 1] - positions[low] < _LEAST_PASSAGE:
            continue
        words: list[TimedWord] = []
        for position in range(positions[low], positions[high - 1] + 1):
            own = times[low:high][positions[low:high] == position].tolist()
            start = own[0] if own else end_of(words[-1])
            duration = own[-1] + FRAME_SECONDS - start if own else 0.0
            words.append(TimedWord(text[position], start, duration, 1.0))
        yield words
