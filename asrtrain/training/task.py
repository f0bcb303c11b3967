"""The interface between the training loop and a task."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor, nn


class Batch(NamedTuple):
    """A minibatch. `size` counts the frames or tokens that the loss covers, with no device sync.

    A `remnant` is the partial batch at the end of a chunk, and so may have any size.
    """

    inputs: Tensor
    targets: Any
    size: int
    remnant: bool = False


class LossStats(NamedTuple):
    """A batch's summed loss and other sums. Each is reported divided by the total `count`.

    The sum named "error" is the task's error count, which a criterion can monitor. `items`
    are plain Python values, one for each utterance, say, that reach `Task.summarise` as they are.
    """

    loss: Tensor
    count: Tensor | float  # type: ignore[assignment]
    sums: Mapping[str, Tensor | float]
    items: Sequence[Any] = ()


Objective = Callable[[nn.Module, Batch], LossStats]
Metrics = dict[str, float]
Summariser = Callable[[Metrics, Sequence[Any]], Metrics]


class BatchSource(Protocol):
    """Batches that are fixed by the source's seed, the epoch and the position in it.

    Training epochs count from 1, and held-out data is always asked for epoch 0. A source that
    reads in the background may keep the total time of that in an attribute `load_seconds`.
    """

    def num_batches(self, epoch: int) -> int: ...

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        """The epoch's batches from number `start` on. The caller closes the generator."""
        ...


@runtime_checkable
class Shardable(Protocol):
    """A batch source that several ranks can train on."""

    def share(self, rank: int, ranks: int) -> BatchSource:
        """In each epoch the shares have every sample once. Their lengths may differ."""
        ...


def first_batch(source: BatchSource, epoch: int, device: torch.device) -> Batch:
    with closing(source.batches(epoch, 0, device)) as batches:
        return next(batches)


def describe_metrics(metrics: Metrics) -> str:
    words = (
        f"accuracy {1 - value:.2%}" if name == "error" else f"{name.replace('_', ' ')} {value:.4f}"
        for name, value in metrics.items()
        if name != "count"
    )
    return ", ".join(words)


@dataclass(frozen=True)
class Task:
    """A model, what it minimises and its data.

    `export` writes the model, with the weights that it has then, into a directory in the form
    that users load. `inputs` holds fingerprints of the data, by names that users know.

    `summarise` derives further metrics, such as a perplexity or an interval, from a pass's means
    and items, and `describe` formats metrics for the log. `size` is the number of units in the
    training set; without it they are counted when an option needs them. An `optimiser` takes the
    place of the one that the options name.
    """

    model: nn.Module
    objective: Objective
    train: BatchSource
    valid: BatchSource | None
    export: Callable[[Path], None]
    inputs: Mapping[str, str] = field(default_factory=dict)
    unit: str = "frames"
    summarise: Summariser | None = None
    describe: Callable[[Metrics], str] = describe_metrics
    size: int | None = None
    optimiser: torch.optim.Optimizer | None = None
