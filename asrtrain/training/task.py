"""All that the training loop knows about what it trains."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn


class Batch(NamedTuple):
    """`size` counts the frames or tokens that the loss covers, without asking the device."""

    inputs: Tensor
    targets: Any
    size: int


class Outcome(NamedTuple):
    """Sums over a batch. Each is reported divided by the total `count`.

    The sum named "error" is the task's error count, which a criterion can monitor.
    """

    loss: Tensor
    count: Tensor | float
    sums: Mapping[str, Tensor | float]


class BatchSource(Protocol):
    """Batches that are fixed by the source's seed, the epoch and the position in it."""

    def num_batches(self, epoch: int) -> int: ...

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        """The epoch's batches from number `start` on. The caller closes the generator."""
        ...


@dataclass(frozen=True)
class Task:
    """A model, what it minimises and its data.

    `export` writes the model, with the weights that it has then, into a directory in the form
    that users load. `inputs` holds fingerprints of the data, by names that users know.
    """

    model: nn.Module
    objective: Callable[[nn.Module, Batch], Outcome]
    train: BatchSource
    valid: BatchSource | None
    export: Callable[[Path], None]
    inputs: Mapping[str, str] = field(default_factory=dict)
    unit: str = "frames"
