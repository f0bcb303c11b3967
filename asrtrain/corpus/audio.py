"""Audio in any format, as mono float32 samples on the int16 scale."""

import logging
import math
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from asrtrain.base.errors import UserError
from asrtrain.corpus import audio_copies as copies
from asrtrain.corpus.audio_headers import HeaderCheck, PatchedFile, check_header, mp3_states_length
from asrtrain.corpus.audio_source import AudioSource

log = logging.getLogger(__name__)

INT16_SCALE = 32768
MAX_OVERSHOOT = 0.5  # Seconds by which a segment may pass the end of its recording, as in Kaldi.
MAX_SECONDS_IN_MEMORY = 4 * 3600
MIN_RATE, MAX_RATE = 1000, 768_000
_BLOCK_SAMPLES = 1 << 18
_UNKNOWN_LENGTH = 2**63 - 1
_MP3_PREROLL = 2  # Seconds. A frame borrows bits from those before it.

Copier = Callable[[AudioSource], BinaryIO]

_last_copy = threading.local()


class AudioFile(copies.SequentialFile):
    """An open recording."""

    def __init__(self, file: bytes | PatchedFile, source: AudioSource, header: HeaderCheck) -> None:
        super().__init__(file)
        self.source = source
        self.header = header

    @property
    def seconds(self) -> float:
        return self.frames / self.samplerate

    def mono_blocks(self, first: int = 0, count: float = math.inf) -> Iterator[np.ndarray]:
        """The mean of the channels, from sample `first`, at the recording's own rate."""
        size = _BLOCK_SAMPLES // self.channels
        try:
            if first:
                preroll = min(first, _MP3_PREROLL * self.samplerate) if self.format == "MP3" else 0
                self.seek(first - preroll)
                self.read(preroll)
            while count and len(block := self._scaled_block(int(min(size, count)))):
                count -= len(block)
                yield block[:, 0] if block.shape[1] == 1 else block.mean(axis=1)
        except soundfile.LibsndfileError as error:
            raise copies.decode_error(self.source, error) from None

    def _scaled_block(self, size: int) -> np.ndarray:
        if self.subtype == "PCM_16":  # libsndfile is several times slower to give floats
            return self.read(size, "int16", always_2d=True).astype(np.float32)
        block = self.read(size, "float32", always_2d=True)
        if not np.abs(block).max(initial=0) < 2.0**31:
            raise UserError(f"{self.source} has NaN or infinite samples. Export it again.")
        return block * INT16_SCALE


def read_audio(
    source: AudioSource,
    rate: int | None = None,
    start: float | None = None,
    end: float | None = None,
    allow_commands: bool = True,
) -> tuple[np.ndarray, int]:
    """The samples from `start` to `end` seconds, and their rate: `rate`, or the source's own."""
    with open_audio(source, allow_commands, for_segment=start is not None) as sound:
        first = int((start or 0) * sound.samplerate + 0.5)
        last = sound.frames if end is None else int(end * sound.samplerate + 0.5)
        if (first and first >= sound.frames) or (end or 0) > sound.seconds + MAX_OVERSHOOT:
            raise UserError(
                f"{source} lasts {sound.seconds:.2f} s, so it has no segment from {start} to "
                f"{'the end' if end is None else end}. Correct the times."
            )
        if start is None:
            _warn_if_truncated(sound)
        rate = rate or source.wav_rate or sound.samplerate
        blocks, length = [np.zeros(0, np.float32)], 0
        for block in _resampled(sound.mono_blocks(first, last - first), sound.samplerate, rate):
            blocks.append(block)
            if (length := length + len(block)) > MAX_SECONDS_IN_MEMORY * rate:
                raise UserError(
                    f"{source} is longer than {MAX_SECONDS_IN_MEMORY // 3600} hours, the limit "
                    "for one utterance. Cut it into segments."
                )
        return blocks[1] if len(blocks) == 2 else np.concatenate(blocks), rate


def stream_audio(
    source: AudioSource, rate: int, allow_commands: bool = True
) -> Iterator[np.ndarray]:
    """Consecutive blocks of a recording of any length."""
    with open_audio(source, allow_commands) as sound:
        _warn_if_truncated(sound)
        yield from _resampled(sound.mono_blocks(), sound.samplerate, rate)


def probe_audio(source: AudioSource) -> tuple[int, float]:
    """The sample rate and the length in seconds, from the header."""
    with open_audio(source) as sound:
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
        found = _open_file(source, source.path, stack) if source.path else copies.copy_by_command
        if isinstance(found, AudioFile):
            sound = found
        elif for_segment:
            sound = _open_copy(source, _cached_copy(found, source))
        else:
            sound = _open_copy(source, stack.enter_context(found(source)))
        with sound:
            if not MIN_RATE <= sound.samplerate <= MAX_RATE:
                raise UserError(
                    f"{source} claims a sample rate of {sound.samplerate} Hz. Export it again."
                )
            yield sound


def _open_file(source: AudioSource, path: Path, stack: ExitStack) -> AudioFile | Copier:
    """The open file, or the way to make a copy that can be opened."""
    try:
        if not path.is_file() and path.exists():
            raise UserError(f"{path} is not a file. Check the path.")
        stream = stack.enter_context(path.open("rb", buffering=0))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeEncodeError:
        raise UserError(f"This locale cannot spell the name {path}. Set LC_ALL=C.UTF-8.") from None
    start = stream.read(1024)
    _check_magic(source, start)
    header = check_header(stream)
    # soundfile takes a name that ends in .raw at its word, whatever the content.
    by_name = not header.patches and path.suffix.lower() != ".raw"
    file = os.fsencode(path) if by_name else PatchedFile(stream, header.patches)
    try:
        sound = AudioFile(file, source, header)
    except soundfile.LibsndfileError as error:
        if shutil.which("ffmpeg") is None:
            raise UserError(
                f"Cannot read {path} as audio ({copies.reason(error)}). If it is m4a, video or "
                "another such format, install ffmpeg; if not, copy it again."
            ) from None
        return copies.copy_by_ffmpeg
    guessed = sound.subtype.startswith("MPEG") and not mp3_states_length(stream)
    if guessed or sound.frames == _UNKNOWN_LENGTH:
        sound.close()
        return copies.copy_to_measure
    return sound


def _open_copy(source: AudioSource, output: BinaryIO) -> AudioFile:
    _check_magic(source, os.pread(output.fileno(), 1024, 0))
    # A program that writes to a pipe can only guess at the length, so nothing is truncated.
    header = HeaderCheck(check_header(output).patches)
    try:
        return AudioFile(PatchedFile(output, header.patches), source, header)
    except soundfile.LibsndfileError as error:
        raise UserError(
            f"{source} gave no audio ({copies.reason(error)}). It must print WAV."
        ) from None


def _check_magic(source: AudioSource, start: bytes) -> None:
    if not start:
        raise UserError(f"{source} is empty: it has no bytes. Copy or record it again.")
    if start.startswith(b"NIST_1A") and b"shorten" in start:
        raise UserError(
            f"{source} is SPHERE compressed with shorten. Convert it with `sph2pipe -f wav`, "
            "or name that command in wav.scp."
        )


def _cached_copy(copier: Copier, source: AudioSource) -> BinaryIO:
    """A decoded copy. Each thread keeps one, as a recording's segments mostly follow each other."""
    key = (source, source.path and source.path.stat().st_mtime_ns)
    if getattr(_last_copy, "key", None) != key:
        _last_copy.file, _last_copy.key = copier(source), key
    return _last_copy.file


def _resampled(blocks: Iterator[np.ndarray], old_rate: int, rate: int) -> Iterator[np.ndarray]:
    if old_rate == rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(old_rate, rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _warn_if_truncated(sound: AudioFile) -> None:
    if sound.header.truncated:
        log.warning("%s is truncated: only %.2f s of it are there.", sound.source, sound.seconds)
