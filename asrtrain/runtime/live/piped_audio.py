"""The audio in a pipe: a WAV of unknown length, raw samples, or a whole file of another format."""

import io
import logging
import math
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import AudioSource, stream_audio
from asrtrain.corpus.audio_file import INT16_SCALE
from asrtrain.corpus.audio_headers import CHUNK_NAME, PLACEHOLDER_SIZE
from asrtrain.runtime.live.hops import HOP
from asrtrain.runtime.live.pipe import PipeReader

log = logging.getLogger(__name__)

_WAV = re.compile(rb"(RIFF|RF64).{4}WAVE", re.DOTALL)
_OTHER_FORMAT = re.compile(
    rb"fLaC|OggS|ID3|FORM|RIF[FX]|riff|\.snd|caff|NIST_1A|#!AMR|\x1aE\xdf\xa3|.{4}ftyp|0&\xb2u"
    rb"|\xff[\xe3\xf1\xf3\xf9\xfb]",
    re.DOTALL,
)
_SAMPLE_BYTES = {
    **dict.fromkeys(["PCM_U8", "ULAW", "ALAW"], 1),
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
_LONGEST_METADATA = 1 << 24  # bytes
_CURE = "Pipe a WAV of plain samples, as `ffmpeg -i SOURCE -f wav -` writes."


class _Format(NamedTuple):
    samplerate: int
    channels: int
    subtype: str


def piped_audio(pipe: PipeReader, model_rate: int) -> tuple[int, Iterator[np.ndarray]]:
    """The sample rate, and blocks of samples from -1 to 1 as they arrive."""
    if not (start := pipe.peek(12)):
        raise UserError("Standard input is empty. Check the program that should write the audio.")
    if _WAV.match(start):
        form, size = _wav_header(pipe)
        return form.samplerate, _wav_blocks(pipe, form, size)
    if _OTHER_FORMAT.match(start):
        log.info("Standard input is not a WAV, so nothing is recognised until it ends.")
        return model_rate, _whole_file(pipe, model_rate)
    log.warning(
        "Standard input has no WAV header, so it is taken as 16-bit mono at %d Hz.", model_rate
    )
    return model_rate, _blocks(pipe, _Format(model_rate, 1, "PCM_16"), math.inf)


def _wav_header(pipe: PipeReader) -> tuple[_Format, float]:
    """The format, and the bytes of samples that follow."""
    pipe.read(12)
    described = b""
    while (chunk := pipe.read(8))[:4] != b"data":
        if len(chunk) < 8 or _size(chunk) > _LONGEST_METADATA:
            raise UserError(f"The WAV on standard input has a damaged header. {_CURE}")
        content = pipe.read(_size(chunk) + _size(chunk) % 2)
        described = chunk + content if chunk.startswith(b"fmt ") else described
    body = b"WAVE" + described + b"data" + bytes(4)
    try:
        info = soundfile.info(io.BytesIO(b"RIFF" + len(body).to_bytes(4, "little") + body))
    except soundfile.LibsndfileError:
        raise UserError(f"The WAV on standard input is damaged or compressed. {_CURE}") from None
    if info.subtype not in _SAMPLE_BYTES:
        raise UserError(f"The WAV on standard input is compressed, as {info.subtype}. {_CURE}")
    size = _size(chunk) if 0 < _size(chunk) < PLACEHOLDER_SIZE else math.inf
    return _Format(info.samplerate, info.channels, info.subtype), size


def _wav_blocks(pipe: PipeReader, form: _Format, size: float) -> Iterator[np.ndarray]:
    """After the stated length may come metadata, another WAV, or more samples."""
    yield from _blocks(pipe, form, size)
    while True:
        if size % 2 == 1 and pipe.peek(1) == b"\0":
            pipe.read(1)
        if _WAV.match(chunk := pipe.peek(12)):
            next_form, size = _wav_header(pipe)
            if next_form[:2] != form[:2]:
                raise UserError(
                    "The WAVs on standard input differ in their rates or channels. "
                    "Name the files instead."
                )
            yield from _blocks(pipe, form := next_form, size)
        elif CHUNK_NAME.match(chunk) and (size := _size(chunk)) <= _LONGEST_METADATA:
            pipe.read(8 + _size(chunk))
        else:
            yield from _blocks(pipe, form, math.inf)
            return


def _blocks(pipe: PipeReader, form: _Format, size: float) -> Iterator[np.ndarray]:
    frame_bytes = form.channels * _SAMPLE_BYTES[form.subtype]
    hop_bytes = max(1, round(HOP * form.samplerate)) * frame_bytes
    while size and (data := pipe.read(int(min(hop_bytes, size)))):
        size -= len(data)
        raw = {**form._asdict(), "format": "RAW", "endian": "LITTLE"}
        yield soundfile.read(io.BytesIO(data), dtype="float32", **raw)[0]


def _whole_file(pipe: PipeReader, rate: int) -> Iterator[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "standard input")).open("wb") as copy:
            while data := pipe.read(1 << 16):
                copy.write(data)
        yield from (block / INT16_SCALE for block in stream_audio(AudioSource(path), rate))


def _size(chunk: bytes) -> int:
    return int.from_bytes(chunk[4:8], "little")
