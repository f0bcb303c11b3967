"""An utterance of a data dir."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Utterance:
    """A line of utt2spk, text and segments. A missing transcript or time is None."""

    id: str
    speaker: str
    words: tuple[str, ...] | None
    recording: str
    start: float | None = None
    end: float | None = None
