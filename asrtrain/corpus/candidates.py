"""What every kind of source is read into, before its audio is checked and its ids are assigned."""

from dataclasses import dataclass, field
from pathlib import Path

from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.problems import Problem

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph", ".nist"),
    *(".aif", ".aiff", ".aifc", ".au", ".caf", ".m4a", ".m4b", ".aac", ".wma", ".amr", ".3gp"),
    *(".mp4", ".m4v", ".mov", ".mkv", ".mka", ".webm", ".avi", ".mpg", ".mpeg", ".wmv"),
)


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


@dataclass(frozen=True, slots=True)
class Candidate:
    """An unchecked utterance. Without `speaker` it is its own speaker, and a `fault` drops it."""

    name: str
    place: str
    source: AudioSource | None
    text: str | None
    speaker: str = ""
    start: float | None = None
    end: float | None = None
    recording: str = ""
    fault: Problem | None = None


@dataclass
class Listing:
    """A corpus before validation. With `has_ids`, names are ids to keep if Kaldi allows them."""

    candidates: list[Candidate] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    has_ids: bool = False
