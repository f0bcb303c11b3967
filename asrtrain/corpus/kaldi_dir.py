"""Reading the files of a Kaldi data dir, and checking them against each other."""

import math
import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio_source import AudioSource, shell_words
from asrtrain.corpus.candidates import Problem
from asrtrain.corpus.keyed_files import KeyedFile, read_values
from asrtrain.corpus.paths import best_base, is_file

_FILES = ("wav.scp", "segments", "text", "utt2spk")
CHANNELS_FILE = "reco2file_and_channel"


@dataclass(frozen=True, slots=True)
class Utterance:
    """A line of utt2spk, text and segments. A missing transcript or time is None."""

    id: str
    speaker: str
    words: tuple[str, ...] | None
    recording: str
    start: float | None = None
    end: float | None = None


class KaldiDir:
    """Whatever is sound in a data dir, and `problems` for the rest.

    An utterance that lacks only its audio or its transcript is in `utterances` too.
    """

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self.problems: list[Problem] = []
        self.files = {
            name: KeyedFile(path / name, self.problems, encoding)
            for name in _FILES
            if (path / name).exists()
        }
        if not self.files and (path / "feats.scp").exists():
            self.files["feats.scp"] = KeyedFile(path / "feats.scp", self.problems, encoding)
        if not self.files:
            fault = "has no wav.scp, text or utt2spk" if path.is_dir() else "is not a directory"
            raise UserError(f"{path} {fault}. Make a data dir with asrtrain import-corpus.")
        self.recordings = self._recordings(path)
        channels = path / CHANNELS_FILE
        self.channels = read_values(channels) if channels.exists() else {}
        # With segments, wav.scp lists recordings and not utterances.
        unlisted = "wav.scp" if "segments" in self.files else None
        self._lists = [file for name, file in self.files.items() if name != unlisted]
        found = map(self._utterance, sorted({key for file in self._lists for key in file}))
        self.utterances = {utt.id: utt for utt in found if utt is not None}
        self.without_audio: dict[str, tuple[str, ...]] = {}

    def place(self, key: str) -> str:
        return next(file.place(key) for file in self._lists if key in file)

    def set_aside(self, keys: Iterable[str]) -> None:
        """Move those of these that have no audio to `without_audio`, and forget their problems."""
        for key in keys:
            if key in self.utterances and self.utterances[key].recording not in self.recordings:
                self.without_audio[key] = self.utterances.pop(key).words or ()
        self.problems = [p for p in self.problems if p.utterance not in self.without_audio]

    def _recordings(self, directory: Path) -> dict[str, AudioSource]:
        if (wav_scp := self.files.get("wav.scp")) is None:
            return {}
        usable = (key for key in sorted(wav_scp) if key not in wav_scp.ambiguous)
        sources = {
            key: AudioSource.parse(entry) for key in usable if (entry := wav_scp.values[key])
        }
        base = _base_of_relative_paths(directory, list(sources.values()))
        return {key: _anchored(source, base) for key, source in sources.items()}

    def _utterance(self, key: str) -> Utterance | None:
        if "text" in self.files and key in self.files["text"].ambiguous:
            return None
        text = self._value("text", key)
        words = None if text is None else tuple(map(sys.intern, text.split()))
        if text is None and "text" in self.files:
            self._note("no transcript", key, "is missing from text. Add its transcript.")
        utterance = Utterance(key, self._speaker(key), words, key)
        if "segments" in self.files:
            return self._with_segment(utterance, self._value("segments", key))
        wav_scp = self.files.get("wav.scp")
        if wav_scp and key not in self.recordings and key not in wav_scp.ambiguous:
            self._note("no audio", key, "is missing from wav.scp. Add its audio.")
        return utterance

    def _speaker(self, key: str) -> str:
        speaker = self._value("utt2spk", key)
        if not speaker and "utt2spk" in self.files:
            fault = "is missing from utt2spk, so it is its own speaker."
            self._note("no speaker", key, fault, harmless=True)
        elif speaker and len(speaker.split()) > 1:
            fault = "has a space in its speaker, which is read as an underscore."
            self._note("speaker with a space", key, fault, harmless=True)
        return "_".join(speaker.split()) if speaker else key

    def _with_segment(self, utterance: Utterance, segment: str | None) -> Utterance:
        key, without_audio = utterance.id, replace(utterance, recording="")
        if segment is None:
            self._note("no audio", key, "is missing from segments. Add its times.")
            return without_audio
        try:
            recording, start, end = _parse_segment(segment)
        except ValueError:
            fault = "needs a recording, a start and a later end, in seconds, and no channel."
            self._note("bad times", key, fault)
            return without_audio
        if "wav.scp" in self.files and recording not in self.recordings:
            self._note("no audio", key, f"is in {recording}, for which wav.scp needs one entry.")
        return replace(utterance, recording=recording, start=start, end=end)

    def _value(self, name: str, key: str) -> str | None:
        return self.files[name].values.get(key) if name in self.files else None

    def _note(self, kind: str, key: str, fault: str, harmless: bool = False) -> None:
        self.problems.append(Problem(kind, f"{self.place(key)}: {key} {fault}", key, harmless))


def _parse_segment(segment: str) -> tuple[str, float, float | None]:
    recording, *times = segment.split()
    start, end = (float(time.replace(",", ".")) for time in times)
    if not (0 <= start < math.inf and (end == -1 or start < end < math.inf)):
        raise ValueError
    return recording, start, None if end == -1 else end


def _base_of_relative_paths(directory: Path, sources: list[AudioSource]) -> Path:
    """The working directory as in Kaldi, unless more files are found from the data dir or above."""
    directory = directory.resolve()
    names = [name for source in sources for name in _names_in(source)]
    return best_base([Path.cwd(), directory, *directory.parents[:3]], names)


def _names_in(source: AudioSource) -> list[str]:
    return [str(source.file)] if source.path else shell_words(str(source.command))


def _anchored(source: AudioSource, base: Path) -> AudioSource:
    """The source in a form that works from any working directory."""
    if source.path is not None:
        return source if source.path.is_absolute() else replace(source, path=base / source.path)
    relative = (name for name in _names_in(source) if not name.startswith("/"))
    if not str(source.command).startswith("cd ") and any(is_file(base / name) for name in relative):
        return AudioSource(command=f"cd {shlex.quote(str(base))} && {source.command}")
    return source
