"""How long the epochs are, and where in them validation falls."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import torch

from asrtrain.base.errors import UserError
from asrtrain.training.options import TrainingOptions
from asrtrain.training.ranks import Ranks
from asrtrain.training.task import Task, first_batch


@dataclass
class EpochPlan:
    task: Task
    options: TrainingOptions
    device: torch.device
    ranks: Ranks

    def boundaries(self, epoch: int) -> list[int]:
        """The numbers of batches that end each validation interval. The last is its length."""
        length = self.task.train.num_batches(epoch)
        if length == 0:
            raise UserError("There is nothing to train on. Check the training data.")
        length = min(length, self._batch_limit or length)
        period = max(1, math.floor(length * self.options.validate_every))
        # The last interval takes the remainder, rather than validate twice in quick succession.
        return [*range(period, length - period // 2, period), length]

    def validates(self, epoch: int) -> bool:
        every = math.ceil(self.options.validate_every)
        return epoch % every == 0 or epoch == self.options.max_epochs

    def count_samples(self) -> int:
        if self.task.size is not None:
            return self.task.size
        with closing(self.task.train.batches(1, 0, self.device)) as batches:
            return self.ranks.all_reduce_sum(sum(batch.size for batch in batches))

    @cached_property
    def _batch_limit(self) -> int | None:
        if (limit := self.options.samples_per_epoch) is None:
            return None
        step = self.ranks.all_reduce_sum(first_batch(self.task.train, 1, self.device).size)
        return math.ceil(limit / max(1, step))
