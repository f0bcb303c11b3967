"""Distributed data-parallel (DDP) training: the ranks that torchrun starts, and collectives."""

import atexit
import gc
import importlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import torch
from torch import distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from asrtrain.base.errors import UserError
from asrtrain.nnet.device import choose_device

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """A process group, whose methods are collectives: all ranks call them in the same order.

    With one rank they do nothing. CPU tensors use gloo even beside NCCL, so they wait for no GPU.
    """

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one rank that reads and writes the experiment's directory."""
        return self.rank == 0

    def all_reduce_sum(self, number: int) -> int:
        return self._reduce(number, dist.ReduceOp.SUM)

    def all_reduce_max(self, number: int) -> int:
        return self._reduce(number, dist.ReduceOp.MAX)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def run_on_main(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0, and broadcast its result or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.is_main:
            try:
                outcome = [work()]
            except (UserError, OSError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        # Rank 0 may exit next, which resets its connections: it waits until all have the outcome.
        with suppress(RuntimeError):
            self.all_reduce_max(0)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def wrap_ddp(self, module: nn.Module) -> nn.Module:
        """A module whose backward pass averages the ranks' gradients."""
        return module if self.size == 1 else DistributedDataParallel(module)

    def broadcast_buffers(self, model: nn.Module) -> None:
        """Validate with rank 0's running statistics, which are the ones that are saved."""
        for buffer in model.buffers() if self.size > 1 else ():
            dist.broadcast(buffer, 0)

    @contextmanager
    def reporting_lost_peers(self) -> Iterator[None]:
        """Report a lost peer as a `UserError`. gloo raises a plain RuntimeError for it."""
        try:
            yield
        except RuntimeError as error:
            if self.size == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error)):
                raise
            raise UserError(
                f"Rank {self.rank} lost its connection to another rank. See that one's messages. "
                "The same command resumes the run."
            ) from error

    def _reduce(self, number: int, operation: Any) -> int:
        if self.size == 1:
            return number
        dist.all_reduce(value := torch.tensor(number), operation)
        return int(value)


SINGLE_PROCESS = Ranks()


def join(device_name: str) -> Ranks:
    """Join the process group, if torchrun started one. On GPUs, each rank takes its own."""
    if _world_size() == 1:
        return SINGLE_PROCESS
    device = choose_device(device_name)
    if device.index is not None:
        raise UserError(f"--device={device_name} would put all ranks on one GPU. Leave it out.")
    if device.type == "cuda":
        torch.cuda.set_device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    ranks = _connect("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    if not ranks.is_main:
        logging.getLogger("asrtrain").setLevel(logging.ERROR)
    return ranks


def check_single_process(name: str) -> None:
    if _world_size() > 1:
        raise UserError(f"{name} runs in one process. Start it without torchrun.")


@cache
def _connect(backend: str) -> Ranks:
    # DDP imports this module, whose default arguments would keep an existing group alive for ever.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group(backend)
    atexit.register(_disconnect)
    return Ranks(dist.get_rank(), dist.get_world_size())


def _disconnect() -> None:
    """End gloo's threads, which takes dropping the last reference to the group.

    A thread that freed its last tensor while Python finalises would abort the process.
    """
    gc.unfreeze()
    gc.collect()  # DDP is part of a reference cycle
    dist.destroy_process_group()


def _world_size() -> int:
    return int(os.environ["WORLD_SIZE"]) if dist.is_torchelastic_launched() else 1
