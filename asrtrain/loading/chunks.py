"""Reading an epoch chunk by chunk, ahead of the trainer."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from asrtrain.base.seeds import seeded
from asrtrain.loading import plans
from asrtrain.loading.augment import stretched_lengths
from asrtrain.loading.examples import Change, Examples
from asrtrain.loading.labels import Targets
from asrtrain.loading.options import AugmentOptions, ChunkOptions
from asrtrain.loading.prefetch import prefetched


class Chunk(NamedTuple):
    """Utterances laid end to end, with the minibatches that are to be cut from them.

    Utterance i is `examples.keys[numbers[i]]`, and has the rows from `bounds[i]` to `bounds[i+1]`.
    """

    numbers: np.ndarray
    bounds: np.ndarray
    inputs: np.ndarray
    targets: Targets | None
    windows: plans.Windows
    minibatches: list[plans.Minibatch]


class ChunkLoader:
    """The chunks of any epoch, which depend on the seed and the epoch alone.

    Without a seed nothing is shuffled or augmented, as validation needs.
    """

    def __init__(
        self,
        examples: Examples,
        batching: plans.Batching,
        options: ChunkOptions,
        seed: int | None = None,
        augment: AugmentOptions | None = None,
    ) -> None:
        self.examples = examples
        self.load_seconds = 0.0
        self._batching, self._options, self._seed = batching, options, seed
        self._augment = augment if augment is not None and augment.augment else None

    def num_minibatches(self, epoch: int) -> int:
        lengths, chunks = self._plan(epoch)
        return sum(plans.count_minibatches(lengths[each], self._batching) for each in chunks)

    def chunks(self, epoch: int, start: int = 0) -> AbstractContextManager[Iterator[Chunk]]:
        """The epoch from its minibatch number `start` on. Earlier chunks are not read."""
        return prefetched(self._read_epoch(epoch, start), self._options.queued_chunks)

    def _plan(self, epoch: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each utterance's length in this epoch, and the utterances of each chunk."""
        lengths = self.examples.lengths
        order = np.arange(len(lengths))
        if (rng := self._rng("epoch", epoch)) is not None:
            rng.shuffle(order)
            if self._augment is not None:
                lengths = stretched_lengths(lengths, self._augment, rng)
        sizes = lengths * self.examples.dim * np.dtype(np.float32).itemsize
        return lengths, plans.split_into_chunks(order, sizes, self._options.chunk_bytes)

    def _read_epoch(self, epoch: int, start: int) -> Iterator[Chunk]:
        lengths, chunks = self._plan(epoch)
        for index, numbers in enumerate(chunks):
            began = time.perf_counter()
            rng = self._rng("chunk", epoch, index)
            windows, minibatches = plans.plan_minibatches(lengths[numbers], self._batching, rng)
            if start < len(minibatches):
                bounds = np.concatenate([[0], np.cumsum(lengths[numbers])])
                inputs, targets = self._read(numbers, bounds, rng)
                self.load_seconds += time.perf_counter() - began
                yield Chunk(numbers, bounds, inputs, targets, windows, minibatches[start:])
            start = max(0, start - len(minibatches))

    def _read(
        self, numbers: np.ndarray, bounds: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, Targets | None]:
        inputs = np.empty((bounds[-1], self.examples.dim), np.float32)
        targets = []
        for number, begin, end in zip(numbers, bounds[:-1], bounds[1:], strict=True):
            change = Change(self._augment, end - begin, rng) if self._augment and rng else None
            inputs[begin:end], own_targets = self.examples.read(number, change)
            if own_targets is not None:
                targets.append(own_targets)
        if not targets:
            return inputs, None
        return inputs, Targets(*map(np.concatenate, zip(*targets, strict=True)))

    def _rng(self, *purpose: int | str) -> np.random.Generator | None:
        return None if self._seed is None else seeded(self._seed, "loader", *purpose)
