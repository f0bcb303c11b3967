"""An open recording, read through soundfile as mono float32 samples on the int16 scale."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import soundfile
import soxr

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio_bytes import ByteRange
from asrtrain.corpus.audio_source import AudioSource

log = logging.getLogger(__name__)

INT16_SCALE = 32768
MAX_OVERSHOOT = 0.5  # Seconds by which a segment may pass the end of its recording, as in Kaldi.
MAX_SECONDS_IN_MEMORY = 4 * 3600
_HEADER_SLACK = 0.1  # Seconds. Some recorders count a last buffer that they never write.
_BLOCK_SAMPLES = 1 << 18
_MP3_PREROLL = 2  # Seconds. A frame borrows bits from those before it.


@dataclass
class Faults:
    """What is wrong with a recording that can be read all the same."""

    missing_seconds: float = 0.0
    notes: list[str] = field(default_factory=list)  # Each goes on from the recording's name.

    @property
    def truncated(self) -> bool:
        return self.missing_seconds > _HEADER_SLACK


class AudioFile(soundfile.SoundFile):
    def __init__(self, file: bytes | ByteRange, source: AudioSource, **raw_format: Any) -> None:
        super().__init__(file, **raw_format)
        self.source = source
        self.faults = Faults()
        self.has_random_access = super().seekable()  # GSM has none

    def seekable(self) -> bool:
        """Or soundfile would seek after each read, which puts clicks into MP3."""
        return False

    @property
    def seconds(self) -> float:
        return self.frames / self.samplerate

    def samples(self, rate: int, start: float | None, end: float | None) -> np.ndarray:
        """From `start` to `end` seconds, at `rate`."""
        first = int((start or 0) * self.samplerate + 0.5)
        last = self.frames if end is None else int(end * self.samplerate + 0.5)
        if (first and first >= self.frames) or (end or 0) > self.seconds + MAX_OVERSHOOT:
            raise UserError(
                f"{self.source} lasts {self.seconds:.2f} s, so it has no segment from {start} to "
                f"{'the end' if end is None else end}. Correct the times."
            )
        blocks, length = [np.zeros(0, np.float32)], 0
        for block in resampled(self.mono_blocks(first, last - first), self.samplerate, rate):
            blocks.append(block)
            if (length := length + len(block)) > MAX_SECONDS_IN_MEMORY * rate:
                raise UserError(
                    f"{self.source} is longer than {MAX_SECONDS_IN_MEMORY // 3600} hours, the "
                    "limit for one utterance. Cut it into segments."
                )
        if start is None:
            self.warn_of_faults()
        return blocks[1] if len(blocks) == 2 else np.concatenate(blocks)

    def mono_blocks(self, first: int = 0, count: float = math.inf) -> Iterator[np.ndarray]:
        """From sample `first`, at the recording's own rate."""
        size, position, end = _BLOCK_SAMPLES // self.channels, first, first + count
        try:
            if first:
                preroll = min(first, _MP3_PREROLL * self.samplerate) if self.format == "MP3" else 0
                self.seek(first - preroll)
                self.read(preroll)
            while position < end and len(block := self._block(int(min(size, end - position)))):
                position += len(block)
                yield mix_down(block)
        except soundfile.LibsndfileError as error:
            reason = error.error_string.removeprefix("Error : ").rstrip(". ")
            raise UserError(
                f"{self.source} is truncated or damaged ({reason}). Copy it again."
            ) from None
        if position < min(end, self.frames):
            self.faults.missing_seconds += (self.frames - position) / self.samplerate

    def warn_of_faults(self) -> None:
        if self.faults.truncated:
            log.warning("%s is truncated: its end is missing. Copy it again.", self.source)
        for note in self.faults.notes:
            log.warning("%s %s.", self.source, note)

    def _block(self, size: int) -> np.ndarray:
        if self.subtype == "PCM_16":  # libsndfile is several times slower to give floats
            return self.read(size, "int16", always_2d=True).astype(np.float32)
        block = self.read(size, "float32", always_2d=True)
        if not np.abs(block).max(initial=0) < 2.0**31:
            raise UserError(f"{self.source} has NaN or infinite samples. Export it again.")
        return block * INT16_SCALE


def mix_down(block: np.ndarray) -> np.ndarray:
    """The mean of the columns, with those in opposite phase turned over if they would cancel."""
    if block.shape[1] == 1:
        return block[:, 0]
    products = block.T @ block
    # Channels that have nothing in common keep the whole of the trace.
    if products.sum() < 0.5 * products.trace():
        opposed = products[products.diagonal().argmax()] < 0
        block = np.where(opposed == opposed[0], block, -block)
    return block.mean(axis=1)


def resampled(blocks: Iterable[np.ndarray], old_rate: int, rate: int) -> Iterator[np.ndarray]:
    if old_rate == rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(old_rate, rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
