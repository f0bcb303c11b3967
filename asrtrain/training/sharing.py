"""Data parallelism: each rank has its own shard of the batches, and sums are all-reduced.

The loop thus gets the same metrics on every rank, and makes the same decisions from them.
"""

import itertools
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from asrtrain.base.errors import UserError
from asrtrain.base.seeds import seeded
from asrtrain.training.hardware import default_generator
from asrtrain.training.ranks import Ranks
from asrtrain.training.task import (
    Batch,
    BatchSource,
    LossStats,
    Objective,
    Shardable,
    Task,
    first_batch,
)


def shard_task(task: Task, ranks: Ranks, seed: int) -> Task:
    if ranks.size == 1:
        return task
    return replace(
        task,
        objective=_AllReducedObjective(task.objective, ranks, task.summarise is not None),
        train=_ShardedBatches(task.train, ranks, seed),
        valid=None if task.valid is None else _ShardedBatches(task.valid, ranks, seed),
    )


class _ShardedBatches:
    """A rank's batches, followed by dummy batches of size 0 until the longest shard has ended."""

    def __init__(self, whole: BatchSource, ranks: Ranks, seed: int) -> None:
        if not isinstance(whole, Shardable):
            raise UserError("This task's data cannot be sharded. Start it without torchrun.")
        self._whole, self._own = whole, whole.share(ranks.rank, ranks.size)
        self._ranks, self._seed = ranks, seed

    @property
    def load_seconds(self) -> float:
        return getattr(self._own, "load_seconds", 0.0)

    def num_batches(self, epoch: int) -> int:
        return self._ranks.all_reduce_max(self._own.num_batches(epoch))

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        generator = default_generator(device)
        with closing(self._own.batches(epoch, start, device)) as own:
            steps = itertools.chain(own, self._dummy_batches(epoch, device))
            for number, batch in zip(range(start, self.num_batches(epoch)), steps, strict=False):
                # Each rank has its own dropout, and no checkpoint needs its generator's state.
                rng = seeded(self._seed, "rank", self._ranks.rank, epoch, number)
                generator.manual_seed(int(rng.integers(1 << 63)))
                yield batch

    def _dummy_batches(self, epoch: int, device: torch.device) -> Generator[Batch]:
        source = self._own if self._own.num_batches(epoch) else self._whole
        yield from itertools.repeat(first_batch(source, epoch, device)._replace(size=0))


@dataclass(frozen=True)
class _AllReducedObjective:
    """An objective over the batches of all ranks."""

    objective: Objective
    ranks: Ranks
    has_items: bool

    def __call__(self, model: nn.Module, batch: Batch) -> LossStats:
        own = self.objective(model, batch)
        weight = 1 if batch.size else 0
        values = [
            _as_float64(own.loss, value) for value in (own.loss, own.count, *own.sums.values())
        ]
        torch.distributed.all_reduce(totals := torch.stack(values) * weight)
        loss, count, *sums = totals
        # The value is the sum. The gradient is this rank's part, scaled to be averaged.
        part = (own.loss - own.loss.detach()) * (weight * self.ranks.size)
        items = self.ranks.gather(list(own.items) * weight) if self.has_items else []
        return LossStats(
            loss + part,
            count,
            dict(zip(own.sums, sums, strict=True)),
            list(itertools.chain.from_iterable(items)),
        )


def _as_float64(loss: Tensor, value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach().to(loss.device, torch.float64)
    return loss.new_full((), value, dtype=torch.float64)
