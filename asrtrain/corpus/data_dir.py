"""A Kaldi data dir in memory."""

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from asrtrain.base.destinations import DATA_DIR
from asrtrain.base.errors import UserError, counted
from asrtrain.base.files import read_json, write_json, write_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import raise_if_harmful
from asrtrain.corpus.kaldi_dir import CHANNELS_FILE, KaldiDir, Utterance
from asrtrain.corpus.normalise import Case, case_of
from asrtrain.corpus.orthography import Orthography

DATA_FILES = ("wav.scp", "segments", "text", "utt2spk", "spk2utt", "utt2dur")
# What a command that writes a data dir clears first, whichever command wrote it before.
PRODUCTS = (*DATA_FILES, "dropped.txt", "repaired.txt", "original_ids")
_VERSION = 2


@dataclass(frozen=True)
class DataDir:
    """Utterances and recordings, sorted by id. A dir without wav.scp has no recordings.

    `without_audio` holds a test set's transcripts whose audio was bad. They are in `text` alone.
    """

    path: Path
    utterances: dict[str, Utterance]
    recordings: dict[str, AudioSource]
    without_audio: dict[str, tuple[str, ...]] = field(default_factory=dict)
    orthography: Orthography = field(default_factory=Orthography)
    channels: dict[str, str] = field(default_factory=dict)  # each recording's file and channel

    @classmethod
    def load(cls, path: Path) -> "DataDir":
        """Read a data dir, ignoring faults that are harmless."""
        found = read_kaldi_dir(path)
        raise_if_harmful(
            found.problems,
            f"asrtrain validate-data lists every problem in {path}, "
            "and asrtrain import-corpus makes a repaired copy.",
        )
        if not found.utterances:
            raise UserError(f"{path} has no utterances. Check how it was made.")
        used = {utterance.recording for utterance in found.utterances.values()}
        recordings = {key: source for key, source in found.recordings.items() if key in used}
        orthography = orthography_of(path)
        return cls(
            path, found.utterances, recordings, found.without_audio, orthography, found.channels
        )

    @functools.cached_property
    def case(self) -> Case:
        """The case that a lexicon, an LM or a test set must be folded to, to match the text."""
        if (record := _read_record(self.path)).get("case") in get_args(Case):
            return record["case"]
        return case_of(word for utt in self.utterances.values() for word in utt.words or ())

    @property
    def speakers(self) -> dict[str, list[str]]:
        """Each speaker's utterance ids, as in spk2utt."""
        grouped = defaultdict(list)
        for utterance in self.utterances.values():
            grouped[utterance.speaker].append(utterance.id)
        return dict(sorted(grouped.items()))

    def audio_fingerprint(self) -> str:
        """Changes with the audio, the segments or the speakers, and not when the files move."""
        sources = (f"{key} {source.fingerprint()}" for key, source in self.recordings.items())
        spans = (
            f"{utt.id} {utt.speaker} {utt.recording} {utt.start} {utt.end}"
            for utt in self.utterances.values()
        )
        return fingerprint(*sources, *spans)

    def describe(self, seconds: dict[str, float]) -> str:
        utterances = counted(len(self.utterances), "utterance")
        text = f"{self.path}: {utterances}, {counted(len(self.speakers), 'speaker')}"
        minutes = sum(seconds.get(key, 0) for key in self.utterances) / 60
        return f"{text}, {minutes:.1f} minutes" if minutes else text

    def subset(self, path: Path, keys: Collection[str]) -> "DataDir":
        utterances = {key: self.utterances[key] for key in sorted(keys)}
        used = {utterance.recording for utterance in utterances.values()}
        recordings = {key: source for key, source in self.recordings.items() if key in used}
        channels = {key: channel for key, channel in self.channels.items() if key in used}
        return DataDir(path, utterances, recordings, {}, self.orthography, channels)

    def write(self, case: Case, seconds: dict[str, float]) -> None:
        """Write those files that have something to hold."""
        utterances = self.utterances.values()
        files = {
            "wav.scp": [f"{key} {source.entry()}" for key, source in self.recordings.items()],
            "segments": [
                f"{utt.id} {utt.recording} {utt.start} {utt.end or -1}"
                for utt in utterances
                if utt.start is not None
            ],
            "text": self._text_lines(),
            "utt2spk": [f"{utt.id} {utt.speaker}" for utt in utterances],
            "spk2utt": [" ".join([speaker, *keys]) for speaker, keys in self.speakers.items()],
            "utt2dur": [f"{key} {seconds[key]:.3f}" for key in self.utterances if key in seconds],
            CHANNELS_FILE: [" ".join(pair) for pair in sorted(self.channels.items())],
        }
        for name, lines in files.items():
            if lines:
                write_lines(self.path / name, lines)
        record = {"case": case, "without_audio": sorted(self.without_audio)}
        _write_record(self.path, record | self.orthography.to_record())

    def _text_lines(self) -> list[str]:
        words = {key: utt.words for key, utt in self.utterances.items() if utt.words is not None}
        return [
            " ".join([key, *line]) for key, line in sorted((words | self.without_audio).items())
        ]


def carried_channels(channels: dict[str, str]) -> dict[str, Path | str]:
    """An input and a product, if there are any. Otherwise the file in an output is the user's."""
    return {CHANNELS_FILE: fingerprint(*map(" ".join, channels.items()))} if channels else {}


def read_kaldi_dir(path: Path) -> KaldiDir:
    """A dir's files, in which transcripts that were kept without audio on purpose are no fault."""
    found = KaldiDir(path)
    found.set_aside(_read_record(path).get("without_audio", ()))
    return found


def orthography_of(path: Path) -> Orthography:
    return Orthography.from_record(_read_record(path), path / "corpus.json")


def claim_output(path: Path, inputs: list[Path]) -> None:
    """Mark a directory as ours to write a data dir in, unless the user has one there."""
    DATA_DIR.check(path, inputs)
    if not _read_record(path):
        _write_record(path, {})


def _read_record(directory: Path) -> dict[str, Any]:
    path = directory / "corpus.json"
    return read_json(path, "corpus record", _VERSION) if path.exists() else {}


def _write_record(directory: Path, content: dict[str, Any]) -> None:
    version = _VERSION if "orthography" in content else 1
    write_json(directory / "corpus.json", "corpus record", version, content)
