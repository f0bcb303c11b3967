"""The audio that a page carries. It is FLAC, which any browser decodes with no shift in time."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soundfile

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import open_audio
from asrtrain.corpus.audio_source import AudioSource

MAX_SECONDS = 240  # on one page, which is at most 11 MB of base64
_RATE = 16000
_PEAK = 0.9


class Excerpt(NamedTuple):
    source: AudioSource
    start: float
    end: float  # which may be past the end of the recording


class Clip(NamedTuple):
    """An excerpt's audio, or a note on why it is not there."""

    flac: bytes = b""
    note: str = ""


def read_clips(excerpts: Sequence[Excerpt], allow_commands: bool) -> list[Clip]:
    """A clip for each excerpt. Those that come first get the room."""
    clips = [Clip(note=f"No audio: a page holds {MAX_SECONDS // 60} minutes of it.")] * len(
        excerpts
    )
    chosen, room = [], float(MAX_SECONDS)
    for number, (source, start, end) in enumerate(excerpts):
        if source.command and not allow_commands:
            clips[number] = Clip(note="No audio: it comes from a command, which was not run.")
        elif (seconds := round(end - start, 3)) <= room:
            room -= seconds
            chosen.append(number)
    # A recording at a time, since a video or a command has to be decoded whole.
    for number in sorted(chosen, key=lambda number: str(excerpts[number].source)):
        try:
            clips[number] = Clip(_flac(excerpts[number]))
        except UserError as error:
            clips[number] = Clip(note=f"No audio: {error}")
    return clips


def _flac(excerpt: Excerpt) -> bytes:
    """At full level, so that a quiet recording can be heard."""
    with open_audio(excerpt.source, for_segment=True) as sound:
        samples = sound.samples(_RATE, excerpt.start, min(excerpt.end, sound.seconds))
    output, gain = io.BytesIO(), _PEAK / np.abs(samples).max(initial=1)
    soundfile.write(output, gain * samples, _RATE, "PCM_16", format="FLAC")
    return output.getvalue()
