"""One stretch of speech."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Utterance:
    """`words` is None without a transcript. Without `start` it is the whole recording, and without
    `end` it runs to the recording's end."""

    id: str
    speaker: str
    words: tuple[str, ...] | None
    recording: str
    start: float | None = None
    end: float | None = None
