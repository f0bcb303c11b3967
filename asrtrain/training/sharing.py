"""A task as one of several ranks sees it: its own batches, but everyone's sums.

The loop thus gets the same figures on every rank, and makes the same decisions from them.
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
    Divisible,
    LossStats,
    Objective,
    Task,
    first_batch,
)


def shared(task: Task, ranks: Ranks, seed: int) -> Task:
    if ranks.size == 1:
        return task
    return replace(
        task,
        objective=_Summed(task.objective, ranks, task.summarise is not None),
        train=_Share(task.train, ranks, seed),
        valid=None if task.valid is None else _Share(task.valid, ranks, seed),
    )


class _Share:
    """A rank's batches, followed by fillers of size 0 until the longest share has ended."""

    def __init__(self, whole: BatchSource, ranks: Ranks, seed: int) -> None:
        if not isinstance(whole, Divisible):
            raise UserError("This task's data cannot be shared. Start it without torchrun.")
        self._whole, self._own = whole, whole.share(ranks.rank, ranks.size)
        self._ranks, self._seed = ranks, seed

    @property
    def load_seconds(self) -> float:
        return getattr(self._own, "load_seconds", 0.0)

    def num_batches(self, epoch: int) -> int:
        return self._ranks.most(self._own.num_batches(epoch))

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        generator = default_generator(device)
        with closing(self._own.batches(epoch, start, device)) as own:
            steps = itertools.chain(own, self._fillers(epoch, device))
            for number, batch in zip(range(start, self.num_batches(epoch)), steps, strict=False):
                # Each rank has its own dropout, and no checkpoint needs its generator's state.
                noise = seeded(self._seed, "rank", self._ranks.rank, epoch, number)
                generator.manual_seed(int(noise.integers(1 << 63)))
                yield batch

    def _fillers(self, epoch: int, device: torch.device) -> Generator[Batch]:
        source = self._own if self._own.num_batches(epoch) else self._whole
        yield from itertools.repeat(first_batch(source, epoch, device)._replace(size=0))


@dataclass(frozen=True)
class _Summed:
    """An objective over the batches of all ranks."""

    objective: Objective
    ranks: Ranks
    has_items: bool

    def __call__(self, model: nn.Module, batch: Batch) -> LossStats:
        own = self.objective(model, batch)
        weight = 1 if batch.size else 0
        values = [_beside(own.loss, each) for each in (own.loss, own.count, *own.sums.values())]
        loss, count, *sums = self.ranks.add_up(torch.stack(values) * weight)
        # The value is the sum. The gradient is this rank's part, scaled to be averaged.
        part = (own.loss - own.loss.detach()) * (weight * self.ranks.size)
        items = self.ranks.gather(list(own.items) * weight) if self.has_items else []
        return LossStats(
            loss + part,
            count,
            dict(zip(own.sums, sums, strict=True)),
            list(itertools.chain.from_iterable(items)),
        )


def _beside(loss: Tensor, value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach().to(loss.device, torch.float64)
    return loss.new_full((), value, dtype=torch.float64)
