"""Reading an epoch chunk by chunk."""

import copy
import time
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from asrtrain.base.seeds import seeded
from asrtrain.loading import plans
from asrtrain.loading.augment import SpecAugmentParams, stretched_lengths
from asrtrain.loading.examples import Augmentation, Example, Examples
from asrtrain.loading.labels import Targets
from asrtrain.loading.options import AugmentOptions, ChunkOptions


class Chunk(NamedTuple):
    """Utterances laid end to end, with the plan of their minibatches.

    Utterance i is `examples.keys[numbers[i]]`, and has the rows from `bounds[i]` to `bounds[i+1]`,
    once any `augment_params` have been applied to the inputs.
    """

    numbers: np.ndarray
    bounds: np.ndarray
    inputs: np.ndarray
    targets: Targets | None
    windows: plans.Windows
    minibatches: list[plans.Minibatch]
    augment_params: SpecAugmentParams | None = None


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
        self.examples, self.options = examples, options
        self.load_seconds = 0.0
        self.batching, self._seed = batching, seed
        self._augment = augment if augment is not None and augment.augment else None
        self._rank, self._ranks = 0, 1

    def share(self, rank: int, ranks: int) -> Self:
        """A loader of every `ranks`-th chunk, which reads nothing of the others."""
        share = copy.copy(self)
        share._rank, share._ranks = rank, ranks
        return share

    def num_minibatches(self, epoch: int) -> int:
        lengths, chunks = self._plan(epoch)
        return sum(
            plans.count_minibatches(lengths[numbers], self.batching) for _, numbers in chunks
        )

    def chunks(self, epoch: int, start: int = 0, defer: bool = False) -> Iterator[Chunk]:
        """The epoch from its minibatch number `start` on. Earlier chunks are not read.

        With `defer`, augmentation is drawn but may be left for the device to apply.
        """
        lengths, chunks = self._plan(epoch)
        for index, numbers in chunks:
            began = time.perf_counter()
            rng = self._rng("chunk", epoch, index)
            windows, minibatches = plans.plan_minibatches(lengths[numbers], self.batching, rng)
            if start < len(minibatches):
                bounds = np.concatenate([[0], np.cumsum(lengths[numbers])])
                inputs, targets, params = self._read(numbers, lengths, rng, defer)
                self.load_seconds += time.perf_counter() - began
                yield Chunk(numbers, bounds, inputs, targets, windows, minibatches[start:], params)
            start = max(0, start - len(minibatches))

    def _plan(self, epoch: int) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
        """Each utterance's length in this epoch, and each chunk's index and utterances."""
        lengths = self.examples.lengths
        order = np.arange(len(lengths))
        if (rng := self._rng("epoch", epoch)) is not None:
            rng.shuffle(order)
            if self._augment is not None:
                lengths = stretched_lengths(lengths, self._augment, rng)
        sizes = lengths * self.examples.dim * np.dtype(np.float32).itemsize
        chunks = plans.split_into_chunks(order, sizes, self.options.chunk_bytes, self._ranks)
        return lengths, list(enumerate(chunks))[self._rank :: self._ranks]

    def _read(
        self, numbers: np.ndarray, lengths: np.ndarray, rng: np.random.Generator | None, defer: bool
    ) -> Example:
        read = self.examples.read
        if self._augment is None or rng is None:
            return _concat([read(n) for n in numbers])
        return _concat(
            [read(n, Augmentation(self._augment, lengths[n], rng, defer)) for n in numbers]
        )

    def _rng(self, *purpose: int | str) -> np.random.Generator | None:
        return None if self._seed is None else seeded(self._seed, "loader", *purpose)


def _concat(examples: list[Example]) -> Example:
    inputs, targets, params = zip(*examples, strict=True)
    all_targets = all_params = None
    if targets[0] is not None:
        all_targets = Targets(*map(np.concatenate, zip(*targets, strict=True)))
    if params[0] is not None:
        frames, bins, masked_frames, masked_bins = zip(*params, strict=True)
        offsets = np.cumsum([0, *map(len, inputs[:-1])])
        rows = np.concatenate(list(map(np.add, frames, offsets)))
        masks = np.concatenate(masked_frames), np.stack(masked_bins)
        all_params = SpecAugmentParams(rows, np.stack(bins), *masks)
    return Example(np.concatenate(inputs, dtype=np.float32), all_targets, all_params)
