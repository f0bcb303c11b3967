"""Audio, spectrograms and word times of the worst utterances of a decode."""

import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_lines
from asrtrain.corpus.audio import open_audio
from asrtrain.corpus.data_dir import DataDir
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.options import FbankOptions
from asrtrain.reporting import plots
from asrtrain.reporting.clips import Clip, Excerpt, read_clips
from asrtrain.reporting.experiments import BadUtterance, Decode, errors_as_notes
from asrtrain.runtime.decode_dir import read_channels, recorded_data_dir

_MAX_SECONDS = 60
_LAST_WINDOW = 0.03  # seconds of audio that may follow the last frame's shift


class Spectrogram(NamedTuple):
    frames: np.ndarray
    frame_shift: float
    description: str


class CtmWord(NamedTuple):
    start: float
    duration: float
    text: str


@dataclass
class Timeline:
    """A spectrogram, the words to put under it with their CSS classes, and its audio."""

    caption: str
    png: bytes = b""
    seconds: float = 0.0
    words: Sequence[tuple[CtmWord, str]] = ()
    excerpt: Excerpt | None = None
    clip: Clip = Clip()


def timelines_of(decode: Decode) -> tuple[dict[str, Timeline], list[str]]:
    """A timeline for each of the worst utterances, and notes on what could not be read."""
    notes: list[str] = []
    recordings, words, timelines = None, {}, {}
    with errors_as_notes(notes, decode.directory / "ctm"):
        recordings = Recordings(decode.directory)
        words = recordings.words([utt.key for utt in decode.worst])
    if recordings is not None:
        for utt in decode.worst:
            with errors_as_notes(notes, decode.directory):
                spectrogram = recordings.spectrogram(utt.key)
                timeline = timelines[utt.key] = _timeline(utt, spectrogram, words.get(utt.key, []))
                if timeline.png:
                    timeline.excerpt = recordings.excerpt(utt.key, timeline.seconds + _LAST_WINDOW)
    return timelines, notes


def add_audio(decodes: Iterable[Iterable[Timeline]]) -> None:
    """Each decode's worst utterance gets its audio before any decode's second worst."""
    ranked = [(x, x.excerpt) for rank in zip_longest(*decodes) for x in rank if x and x.excerpt]
    clips = read_clips([excerpt for _, excerpt in ranked], allow_commands=False)
    for (timeline, _), clip in zip(ranked, clips, strict=True):
        timeline.clip = clip


def _timeline(utt: BadUtterance, spectrogram: Spectrogram | None, words: list[CtmWord]) -> Timeline:
    if spectrogram is None:
        return Timeline("It has neither audio nor features.")
    frames = spectrogram.frames[: round(_MAX_SECONDS / spectrogram.frame_shift)]
    if not len(frames):
        return Timeline("It is too short to have a frame.")
    seconds = len(frames) * spectrogram.frame_shift
    cut = "the first " if len(frames) < len(spectrogram.frames) else ""
    caption = f"{spectrogram.description}, {cut}{seconds:.1f} s"
    kinds = ["right" if ref == hyp else "wrong" for ref, hyp in utt.alignment if hyp]
    if len(kinds) != len(words):  # scoring was by characters, or dropped words
        kinds = [""] * len(words)
    return Timeline(caption, plots.spectrogram(frames), seconds, [*zip(words, kinds, strict=True)])


class Recordings:
    """The data dir that a decode dir was made from."""

    def __init__(self, decode: Path) -> None:
        if (data := recorded_data_dir(decode)) is None:
            raise UserError(f"{decode} does not name its data dir, so it has no spectrograms.")
        self._decode = decode
        self._data = DataDir.load(data.resolve())
        has_features = (self._data.path / "feats.scp").exists()
        self._features = FeatureSet(self._data.path) if has_features else None

    def spectrogram(self, key: str) -> Spectrogram | None:
        """The stored filterbanks, or else new ones, or else whatever features there are."""
        features = self._features if self._features and key in self._features.keys else None
        if features is None:
            return self._from_audio(key)
        if features.type.kind != "fbank":
            with suppress(UserError):
                if made := self._from_audio(key):
                    return made
        description = "Mel spectrogram" if features.type.kind == "fbank" else "Features"
        return Spectrogram(features.read(key), features.frame_shift, description)

    def _from_audio(self, key: str) -> Spectrogram | None:
        if (excerpt := self.excerpt(key, _MAX_SECONDS + 1)) is None:
            return None
        with open_audio(excerpt.source, allow_commands=False, for_segment=True) as sound:
            samples = sound.samples(16000, excerpt.start, min(excerpt.end, sound.seconds))
        extractor = FbankOptions(sample_frequency=16000, num_mel_bins=40).extractor()
        return Spectrogram(extractor(samples, key), 0.01, "Mel spectrogram")

    def excerpt(self, key: str, longest: float) -> Excerpt | None:
        utterance = self._data.utterances.get(key)
        if utterance is None or utterance.recording not in self._data.recordings:
            return None
        source, start = self._data.recordings[utterance.recording], utterance.start or 0.0
        return Excerpt(source, start, min(utterance.end or math.inf, start + longest))

    def words(self, keys: Collection[str]) -> dict[str, list[CtmWord]]:
        """Each utterance's words in the ctm, timed from the utterance's start."""
        found: dict[str, list[CtmWord]] = {key: [] for key in keys}
        channels = read_channels(self._data.path / "reco2file_and_channel")
        utterances = [self._data.utterances[key] for key in keys if key in self._data.utterances]
        tracks = [(x, channels.get(x.recording, (x.recording, "1"))) for x in utterances]
        ctm = self._decode / "ctm"
        for _, line in read_lines(ctm) if ctm.exists() else ():
            file, channel, start, duration, text = line.split()[:5]
            for utterance in (utt for utt, track in tracks if track == (file, channel)):
                begin, middle = utterance.start or 0.0, float(start) + float(duration) / 2
                if begin <= middle <= (utterance.end or math.inf):
                    found[utterance.id].append(CtmWord(float(start) - begin, float(duration), text))
        return found
