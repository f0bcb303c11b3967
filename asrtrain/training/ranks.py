"""The processes that torchrun starts for one run, and how they agree."""

import atexit
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel

from asrtrain.base.errors import UserError
from asrtrain.nnet.device import choose_device

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """Every rank must call the same methods in the same order. Alone, they do nothing.

    Tensors in the CPU's memory travel by gloo even beside NCCL, so agreeing waits for no GPU.
    """

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one rank that reads and writes the experiment's directory."""
        return self.rank == 0

    def total(self, number: int) -> int:
        return self._reduce(number, dist.ReduceOp.SUM)

    def most(self, number: int) -> int:
        return self._reduce(number, dist.ReduceOp.MAX)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def by_leader(self, work: Callable[[], T]) -> T:
        """Do something once. Every rank gets its result, or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome = [work()]
            except (UserError, OSError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def parallel(self, module: nn.Module) -> nn.Module:
        """A module whose backward pass averages the ranks' gradients."""
        return module if self.size == 1 else DistributedDataParallel(module)

    def copy_buffers(self, model: nn.Module) -> None:
        """Validate with the leader's running statistics, which are the ones that are saved."""
        for buffer in model.buffers() if self.size > 1 else ():
            dist.broadcast(buffer, 0)

    def add_up(self, values: Tensor) -> Tensor:
        dist.all_reduce(values)
        return values

    @contextmanager
    def explained(self) -> Iterator[None]:
        """gloo tells of a lost peer by a plain RuntimeError that names its own source file."""
        try:
            yield
        except RuntimeError as error:
            if self.size == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error)):
                raise
            raise UserError(
                f"Rank {self.rank} lost touch with another rank. See that one's messages. The "
                "same command resumes the run."
            ) from error

    def _reduce(self, number: int, operation: Any) -> int:
        if self.size == 1:
            return number
        dist.all_reduce(value := torch.tensor(number), operation)
        return int(value)


ALONE = Ranks()


def join(device_name: str) -> Ranks:
    """Meet the other ranks, if torchrun started any. On GPUs, each takes one of its own."""
    if _world_size() == 1:
        return ALONE
    device = choose_device(device_name)
    if device.index is not None:
        raise UserError(f"--device={device_name} would put all ranks on one GPU. Leave it out.")
    if device.type == "cuda":
        torch.cuda.set_device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    ranks = _connect("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    if not ranks.leads:
        logging.getLogger("asrtrain").setLevel(logging.ERROR)
    return ranks


def refuse_ranks(name: str) -> None:
    if _world_size() > 1:
        raise UserError(f"{name} runs in one process. Start it without torchrun.")


@cache
def _connect(backend: str) -> Ranks:
    dist.init_process_group(backend)
    atexit.register(dist.destroy_process_group)
    return Ranks(dist.get_rank(), dist.get_world_size())


def _world_size() -> int:
    return int(os.environ["WORLD_SIZE"]) if dist.is_torchelastic_launched() else 1
