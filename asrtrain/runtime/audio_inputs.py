"""What users hand to a recogniser: files, folders and arrays."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import ArrayLike

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import MAX_RATE, MIN_RATE
from asrtrain.corpus.audio_file import INT16_SCALE, mix_down
from asrtrain.corpus.candidates import Problem, is_audio
from asrtrain.corpus.ids import unique
from asrtrain.corpus.paths import walk
from asrtrain.runtime.transcripts import as_field

_MAX_CHANNELS = 64


class CountedBlocks:
    """Passes blocks of samples on, and so learns a length that no header may state."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = blocks
        self.samples = 0

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self._blocks:
            self.samples += len(block)
            yield block


def audio_files(paths: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """The paths with each folder replaced by the audio in and below it, and what went wrong."""
    files: list[Path] = []
    problems: list[Problem] = []
    for path in paths:
        below = (file for _, listed in walk(path, problems) for file in listed if is_audio(file))
        found = list(below) if os.path.isdir(path) else [path]  # noqa: PTH112
        if not found:
            message = f"{path} holds no audio files. Name them, if their extensions are unusual."
            problems.append(Problem("no audio", message))
        files += found
    return files, [problem.message for problem in problems]


def mono_samples(audio: ArrayLike, sample_rate: float | None, new_rate: int) -> np.ndarray:
    """An array as a file would be read: mono, on the int16 scale and at `new_rate`."""
    check_sample_rate(sample_rate)
    array = np.asarray(audio)
    if array.size == 0:
        return np.zeros(0, np.float32)
    columns = as_matrix(array)
    mono = mix_down(on_int16_scale(columns if len(columns) >= columns.shape[1] else columns.T))
    return mono if sample_rate == new_rate else soxr.resample(mono, sample_rate, new_rate)


def check_sample_rate(sample_rate: float | None) -> None:
    if (
        sample_rate is None
        or isinstance(sample_rate, str)
        or not MIN_RATE <= sample_rate <= MAX_RATE
    ):
        raise UserError(
            f"An array needs its sample_rate in Hz, such as 16000, not {sample_rate!r}."
        )


def as_matrix(array: np.ndarray) -> np.ndarray:
    """Samples and channels, along either axis."""
    if array.ndim == 1:
        array = array[:, None]
    if array.dtype.kind not in "fiu" or array.ndim != 2 or min(array.shape) > _MAX_CHANNELS:
        raise UserError(
            "Audio must be numbers, as [samples], [samples, channels] or [channels, samples], "
            f"not {array.dtype} of shape {array.shape}."
        )
    return array


def on_int16_scale(array: np.ndarray) -> np.ndarray:
    samples = array.astype(np.float32)
    if not np.abs(samples).max() <= 2.0**32:
        raise UserError("The audio has NaN or infinite samples. Check how it was made.")
    zero, full_scale = _scale_of(array.dtype)
    samples -= zero
    samples *= INT16_SCALE / full_scale
    return samples


def _scale_of(dtype: np.dtype) -> tuple[int, int]:
    """The value of silence, and the greatest distance from it."""
    if dtype.kind == "f":
        return 0, 1
    # No recorder gives 64 bits: those are 16-bit samples that passed through Python's integers.
    full_scale = INT16_SCALE if dtype.itemsize == 8 else 1 << (8 * dtype.itemsize - 1)
    return full_scale if dtype.kind == "u" else 0, full_scale


def output_names(stems: Sequence[str]) -> list[str]:
    """The stems, numbered where they would clash in a CTM or on a disk that ignores case."""
    keys = [as_field(stem).casefold() for stem in stems]
    return [
        stem + new[len(key) :] for stem, key, new in zip(stems, keys, unique(keys), strict=True)
    ]
