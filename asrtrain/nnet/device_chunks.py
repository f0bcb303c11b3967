"""A chunk on the device that trains, and the minibatches that are cut from it there."""

import functools
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrtrain.loading.augment import ArrayOps, spec_augment
from asrtrain.loading.chunks import Chunk
from asrtrain.loading.plans import Minibatch
from asrtrain.nnet.splicing import SplicedFrames, Splicing


class MinibatchInputs(NamedTuple):
    """A minibatch: inputs [windows, frames, columns], their rows in the chunk, and real lengths."""

    inputs: Tensor
    rows: Tensor
    lengths: Tensor


class ChunkTransfer:
    """Copies chunks to a device from the loader's thread.

    For a GPU they go from pinned memory on a stream of their own, beside the training.
    """

    def __init__(self, device: torch.device) -> None:
        self._main = torch.cuda.current_stream(device) if device.type == "cuda" else None
        self._side = _side_stream(self._main.device) if self._main else None

    def to_device(self, chunk: Chunk) -> list[Tensor]:
        """The inputs, the bounds, each window's start, length and utterance, and any targets."""
        starts, lengths, utterances = chunk.windows
        arrays = (chunk.inputs, chunk.bounds, starts[:, None], lengths, utterances[:, None])
        if self._side:
            torch.cuda.set_device(self._side.device)  # every new thread starts on GPU 0
        with torch.cuda.stream(self._side) if self._side else nullcontext():
            tensors = [self._move(array) for array in (*arrays, *(chunk.targets or ()))]
            if chunk.augment_params is not None:
                ops = self._array_ops(np.diff(chunk.bounds))
                tensors[0] = spec_augment(tensors[0], chunk.augment_params, ops)
        if self._side and self._main:
            self._side.synchronize()  # which holds up the loader's thread alone
            for tensor in tensors:
                tensor.record_stream(self._main)
        return tensors

    def _array_ops(self, lengths: np.ndarray) -> ArrayOps:
        """torch's, for utterances of these lengths laid end to end."""
        utterance_of = self._move(np.repeat(np.arange(len(lengths)), lengths))

        def utterance_mean(features: Tensor) -> Tensor:
            sums = features.new_zeros(len(lengths), features.shape[1])
            return (sums.index_add_(0, utterance_of, features) / self._move(lengths)[:, None])[
                utterance_of
            ]

        return ArrayOps(
            self._move,
            lambda rows: self._move(rows)[utterance_of],
            lambda features, bins: features.gather(1, bins),
            utterance_mean,
        )

    def _move(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self._side is None:
            return tensor
        return tensor.pin_memory().to(self._side.device, non_blocking=True)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The one copy stream of a device: torch caches freed memory separately for each stream."""
    return torch.cuda.Stream(device)


class DeviceChunk:
    """A chunk that has moved to the device, once."""

    def __init__(self, chunk: Chunk, splicing: Splicing, transfer: ChunkTransfer) -> None:
        self.chunk, self._splicing = chunk, splicing
        self._inputs, self._bounds, *others = transfer.to_device(chunk)
        self.starts, self._lengths, self._utterances, *self.targets = others

    @functools.cached_property
    def _frames(self) -> SplicedFrames:
        """The spliced view, made on first use so that queued chunks stay small."""
        return SplicedFrames(self._inputs, self._bounds.diff(), self._splicing)

    def cut(self, minibatch: Minibatch) -> MinibatchInputs:
        """A minibatch's inputs. Padding is what follows in the utterance, then its last frame."""
        chosen = minibatch.windows
        rows, utterances = self.starts[chosen], self._utterances[chosen]
        if minibatch.padded_length > 1:
            steps = torch.arange(minibatch.padded_length, device=rows.device)
            rows = torch.minimum(rows + steps, self._bounds[utterances + 1] - 1)
        return MinibatchInputs(self._frames.take(rows, utterances), rows, self._lengths[chosen])
