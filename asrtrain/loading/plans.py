"""Chunks and length-bucketed minibatches, planned from the lengths before anything is read.

An epoch is a list of chunks. A chunk's utterances are laid end to end and cut into windows, none
of which crosses from one utterance to the next. Shuffled frames are windows of one frame.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Few distinct shapes, because CPU and GPU libraries tune their kernels for each one.
_PADDING_STEP = 12


@dataclass(frozen=True)
class Batching:
    """Windows of at most `window` frames, in minibatches of about `frames` frames."""

    window: int
    frames: int


class Windows(NamedTuple):
    """Each window's first row in the chunk, its length, and its utterance's place in the chunk."""

    starts: np.ndarray
    lengths: np.ndarray
    utterances: np.ndarray


class Minibatch(NamedTuple):
    """A run of a chunk's windows, the length that they are padded to, and their real frames."""

    windows: slice
    padded_length: int
    frames: int


def split_into_chunks(
    order: np.ndarray, sizes: np.ndarray, chunk_bytes: int, ranks: int = 1
) -> list[np.ndarray]:
    """Cut `order` into runs of near-equal size, so that the last chunk shuffles as well as any.

    There are equally many for each of the `ranks`, unless utterances are larger than chunks.
    """
    ends = np.cumsum(sizes[order])
    count = -(-int(ends[-1]) // (chunk_bytes * ranks)) * ranks
    chunk_of = (ends - 1) * count // ends[-1]
    return np.split(order, np.flatnonzero(np.diff(chunk_of)) + 1)


def count_minibatches(lengths: np.ndarray, batching: Batching) -> int:
    if batching.window == 1:
        return -(-int(lengths.sum()) // batching.frames)
    return len(plan_minibatches(lengths, batching, None)[1])


def plan_minibatches(
    lengths: np.ndarray, batching: Batching, rng: np.random.Generator | None
) -> tuple[Windows, list[Minibatch]]:
    """Cover every frame once, with windows of similar length together. `rng` shuffles."""
    windows = _split_into_windows(lengths, batching.window)
    order = np.arange(len(windows.starts)) if rng is None else rng.permutation(len(windows.starts))
    step = 1 if batching.window == 1 else _PADDING_STEP
    padded = -(-windows.lengths // step) * step
    order = order[np.argsort(-padded[order], kind="stable")]
    windows, padded = Windows(*(column[order] for column in windows)), padded[order]

    minibatches: list[Minibatch] = []
    first = 0
    while first < len(order):
        run = slice(first, first + max(1, batching.frames // int(padded[first])))
        minibatches.append(Minibatch(run, int(padded[first]), int(windows.lengths[run].sum())))
        first = run.stop
    if rng is not None:
        minibatches = [minibatches[index] for index in rng.permutation(len(minibatches))]
    return windows, minibatches


def _split_into_windows(lengths: np.ndarray, window: int) -> Windows:
    """Each utterance in the fewest windows of near-equal length."""
    pieces = -(-lengths // window)
    utterances = np.repeat(np.arange(len(lengths)), pieces)
    piece = np.arange(len(utterances)) - (np.cumsum(pieces) - pieces)[utterances]
    length, count = lengths[utterances], pieces[utterances]
    begin, end = piece * length // count, (piece + 1) * length // count
    return Windows((np.cumsum(lengths) - lengths)[utterances] + begin, end - begin, utterances)
