"""What every kind of corpus is first read into: unchecked utterances, and the problems met."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.errors import UserError, first_few
from asrtrain.corpus.annotations.tiers import Format
from asrtrain.corpus.audio_source import AudioSource

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph", ".nist"),
    *(".aif", ".aiff", ".aifc", ".au", ".caf", ".m4a", ".m4b", ".aac", ".wma", ".amr", ".3gp"),
    *(".mp4", ".m4v", ".mov", ".mkv", ".mka", ".webm", ".avi", ".mpg", ".mpeg", ".wmv"),
    *(".mts", ".m2ts", ".m2t", ".ts", ".mod", ".tod", ".dv", ".vob", ".mxf", ".flv", ".ogv"),
    *(".3g2", ".3gpp", ".3ga", ".asf", ".ac3", ".mp2", ".mpga", ".awb", ".spx", ".wv", ".weba"),
)


@dataclass(frozen=True, slots=True)
class Problem:
    """An error in a corpus: a `kind` to count by, and a `message` with the place and the fix.

    A harmless one is fixed without loss. Any other drops its `utterance`.
    """

    kind: str
    message: str
    utterance: str = ""
    harmless: bool = False


def raise_if_harmful(problems: list[Problem], advice: str) -> None:
    if messages := [problem.message for problem in problems if not problem.harmless]:
        raise UserError(first_few(messages, separator="\n") + f"\n{advice}")


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


class Origin(NamedTuple):
    """The annotation file of a segment."""

    path: Path
    format: Format
    speaker: str  # as the file has it
    heading: str  # what the names of tiers that are added for this one begin with
    offset: float  # the audio's time at the file's zero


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
    origin: Origin | None = field(default=None, repr=False)


@dataclass
class Listing:
    """A corpus before validation. With `has_ids`, names are ids to keep if Kaldi allows them."""

    candidates: list[Candidate] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    has_ids: bool = False
    channels: dict[str, str] = field(default_factory=dict)  # as in reco2file_and_channel
