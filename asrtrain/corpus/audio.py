"""Audio in any format. soundfile reads it in place if it can, and the rest is decoded to a copy."""

import functools
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from asrtrain.base.contents import stamp
from asrtrain.base.errors import UserError
from asrtrain.corpus.audio_bytes import ByteRange, output_of, split_at_joins, temporary_copy
from asrtrain.corpus.audio_file import INT16_SCALE, AudioFile, Faults, resampled
from asrtrain.corpus.audio_headers import check_header, mp3_states_length
from asrtrain.corpus.audio_source import AudioSource

log = logging.getLogger(__name__)

MIN_RATE, MAX_RATE = 1000, 768_000
_UNKNOWN_LENGTH = 2**63 - 1
_RAW_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # which need nothing from a header

_Opener = Callable[[], AudioFile | None]

_said_upsampled: set[tuple[Path | None, int, int]] = set()


def read_audio(
    source: AudioSource,
    rate: int | None = None,
    start: float | None = None,
    end: float | None = None,
    allow_commands: bool = True,
) -> tuple[np.ndarray, int]:
    """The samples from `start` to `end` seconds, and their rate: `rate`, or the source's own."""
    with open_audio(source, allow_commands, for_segment=start is not None) as sound:
        if rate:
            _warn_if_upsampled(sound, rate)
        rate = rate or source.wav_rate or sound.samplerate
        return sound.samples(rate, start, end), rate


def stream_audio(
    source: AudioSource, rate: int, allow_commands: bool = True
) -> Iterator[np.ndarray]:
    """Consecutive blocks of a recording of any length."""
    with open_audio(source, allow_commands) as sound:
        _warn_if_upsampled(sound, rate)
        yield from resampled(sound.mono_blocks(), sound.samplerate, rate)
        sound.warn_of_faults()


def stream_segment(
    source: AudioSource, rate: int, start: float | None, end: float | None, allow_commands: bool
) -> Iterable[np.ndarray]:
    """As `stream_audio`, but a part of a recording comes in one block."""
    if start is None and end is None:
        return stream_audio(source, rate, allow_commands)
    return [read_audio(source, rate, start, end, allow_commands)[0]]


def probe_audio(source: AudioSource, allow_commands: bool = True) -> tuple[int, float]:
    """The sample rate and the length in seconds, from the header if that is reliable."""
    with open_audio(source, allow_commands) as sound:
        return source.wav_rate or sound.samplerate, sound.seconds


@contextmanager
def open_audio(
    source: AudioSource, allow_commands: bool = True, for_segment: bool = False
) -> Iterator[AudioFile]:
    """Open a recording. With `for_segment`, any temporary copy is kept for the next segment."""
    if source.path is None and not allow_commands:
        raise UserError(
            f"wav.scp has the command {source}, and --allow-commands is false. "
            "Allow commands if you trust this file."
        )
    with ExitStack() as stack:
        sound = _last.open(source) if for_segment else _open(source, stack)[0]
        with sound:
            _check_rate(source, sound.samplerate)
            yield sound


class _LastRecording(threading.local):
    """Each thread keeps one recording ready, as its segments mostly follow each other."""

    def __init__(self) -> None:
        self._files = ExitStack()
        self._key: tuple[AudioSource, str] | None = None
        self._reopen: _Opener = lambda: None

    def open(self, source: AudioSource) -> AudioFile:
        key = source, stamp(source.files())
        if key == self._key and (sound := self._reopen()) is not None:
            return sound
        self._key = None
        self._files.close()
        sound, self._reopen = _open(source, self._files)
        self._key = key
        return sound


_last = _LastRecording()


def _open(source: AudioSource, files: ExitStack) -> tuple[AudioFile, _Opener]:
    """The recording, and a quick way to open it again while `files` stay open."""
    whole = ByteRange(files.enter_context(_bytes_of(source)))
    if (offset := source.offset) is not None:
        if whole.at(offset, 4) != b"RIFF":
            raise UserError(f"{source} is not the start of a WAV. Make its wav.scp again.")
        end = offset + 8 + int.from_bytes(whole.at(offset + 4, 4), "little")
        whole = whole.cut(offset, min(end, whole.length))
    _check_magic(source, whole.at(0, 1024))
    parts = split_at_joins(whole)
    if len(parts) == 1:
        path = source.path if offset is None else None
        reopen = functools.partial(_open_in_place, parts[0], source, path)
        if (sound := reopen()) is not None:
            if sound.has_random_access:
                return sound, reopen
            sound.close()
    open_copy = _copy(parts, source, files)
    return open_copy(), open_copy


def _bytes_of(source: AudioSource) -> IO[bytes]:
    if (path := source.file) is None:
        return output_of(str(source.command))
    try:
        if not path.is_file() and path.exists():
            raise UserError(f"{path} is not a file. Check the path.")
        return path.open("rb", buffering=0)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeEncodeError:
        raise UserError(f"This locale cannot spell the name {path}. Set LC_ALL=C.UTF-8.") from None


def _open_in_place(part: ByteRange, source: AudioSource, path: Path | None) -> AudioFile | None:
    """Nothing, unless soundfile reads all of it. `path` is the file, if `part` is the whole."""
    header, is_whole_mp3 = check_header(part), mp3_states_length(part)
    if is_whole_mp3 is False:  # Opened, it would have libmpg123 print a complaint.
        return None
    # soundfile takes a name that ends in .raw at its word, whatever the content.
    name = os.fsencode(path) if path and path.suffix.lower() != ".raw" else None
    try:
        sound = AudioFile(name or part.cut(), source)
    except soundfile.LibsndfileError:
        return None
    if header.samples is not None:
        sound.close()
        if not sound.subtype.startswith(_RAW_SUBTYPES):
            return None
        endian = "BIG" if part.at(0, 4) == b"RIFX" else "LITTLE"
        form = {"samplerate": sound.samplerate, "channels": sound.channels, "endian": endian}
        sound = AudioFile(header.samples, source, format="RAW", subtype=sound.subtype, **form)
    elif sound.frames == _UNKNOWN_LENGTH or (sound.subtype.startswith("MPEG") and not is_whole_mp3):
        sound.close()
        return None
    if source.path:  # A program that writes to a pipe can only guess at the length.
        sound.faults.missing_seconds = header.missing * max(sound.seconds, 1e-3)
    return sound


def _copy(parts: list[ByteRange], source: AudioSource, files: ExitStack) -> Callable[[], AudioFile]:
    """Decode the parts into one temporary file, at the rate that they begin with."""
    faults, rate = Faults(), 0
    blocks = (block for part in parts for block in _decode(part, source, faults))
    with temporary_copy() as copy:
        for own_rate, group in itertools.groupby(blocks, lambda block: block[0]):
            _check_rate(source, own_rate)
            rate = rate or own_rate
            copy.writelines(map(bytes, resampled((block for _, block in group), own_rate, rate)))
    files.enter_context(copy)
    if not rate:
        raise UserError(f"{source} is empty or damaged: it gave no samples. Copy it again.")

    def open_copy() -> AudioFile:
        form = {"samplerate": rate, "channels": 1, "format": "RAW", "subtype": "FLOAT"}
        sound = AudioFile(ByteRange(copy), source, **form)
        sound.faults = faults
        return sound

    return open_copy


def _decode(
    part: ByteRange, source: AudioSource, faults: Faults
) -> Iterator[tuple[int, np.ndarray]]:
    if (sound := _open_in_place(part, source, None)) is not None:
        with sound:
            yield from ((sound.samplerate, block / INT16_SCALE) for block in sound.mono_blocks())
        faults.missing_seconds = max(faults.missing_seconds, sound.faults.missing_seconds)
        return
    from asrtrain.corpus.audio_containers import decode_container  # PyAV is slow to import

    header, seconds = check_header(part), 0.0
    for rate, block in decode_container(part, source, faults, header.samples is not None):
        seconds += len(block) / max(rate, 1)
        yield rate, block
    if source.path and seconds:
        faults.missing_seconds += header.missing * seconds


def _check_magic(source: AudioSource, start: bytes) -> None:
    if not start:
        raise UserError(f"{source} is empty: it has no bytes. Copy or record it again.")
    if start.startswith(b"NIST_1A") and b"shorten" in start:
        raise UserError(
            f"{source} is SPHERE compressed with shorten. Convert it with `sph2pipe -f wav`, "
            "or name that command in wav.scp."
        )


def _check_rate(source: AudioSource, rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UserError(f"{source} claims a sample rate of {rate} Hz. Export it again.")


def _warn_if_upsampled(sound: AudioFile, rate: int) -> None:
    """Once for each folder, which may hold thousands of such files."""
    key = sound.source.path and sound.source.path.parent, sound.samplerate, rate
    if sound.samplerate < rate and key not in _said_upsampled:
        _said_upsampled.add(key)
        log.warning(
            "%s is at %d Hz. It is resampled up to %d Hz, as are any like it in its folder, and "
            "has nothing above %d Hz.",
            sound.source, sound.samplerate, rate, sound.samplerate // 2,
        )  # fmt: skip
