"""Telling the forms of one recording, which must not be both trained on and tested on."""

import re
from pathlib import Path

from asrtrain.corpus.candidates import AUDIO_SUFFIXES, Problem, is_audio

_FORMAT_FOLDER = re.compile(
    r"(?<=/)((clips|audio)[_-])?(wav|flac|mp3|ogg|opus|sph|m4a|mp4)s?[_-]?(\d\d ?k(hz)?)?(?=/)",
    re.I,
)


def by_preference(audio: Path) -> tuple[int, int, str]:
    """Of several forms of a recording, the first is lossless if any is."""
    rank = AUDIO_SUFFIXES.index(audio.suffix.lower()) if is_audio(audio) else len(AUDIO_SUFFIXES)
    return rank, len(audio.name), audio.name


def folder_of_any_form(audio: Path) -> str:
    """The same for wav/anna/1.wav and flac/anna/1.flac."""
    return _FORMAT_FOLDER.sub("", f"{audio.parent}/")


def name_of_any_form(audio: Path) -> tuple[str, str]:
    """The same for a.wav, a.mp3 and a.mp3.wav."""
    inner = Path(audio.stem)
    return folder_of_any_form(audio), inner.stem if is_audio(inner) else audio.stem


def left_out(copy: Path, kept: Path, transcript: str) -> Problem:
    message = f"{copy} is left out: {kept} has the same transcript, {transcript}."
    return Problem("second copy of a recording", message, harmless=True)
