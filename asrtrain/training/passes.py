"""Metrics summed over batches, and the evaluation pass."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from asrtrain.base.logs import batch_bar
from asrtrain.training.task import BatchSource, LossStats, Metrics, Objective, Summariser


def to_float64(value: Tensor | float) -> Any:
    """A value in double precision. One on a GPU stays there, so that nothing waits for it."""
    if isinstance(value, Tensor):
        return value.item() if value.is_cpu else value.detach().double()
    return float(value)


@dataclass
class MetricsTracker:
    """The sums of the batches' `LossStats`."""

    sums: dict[str, Any] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)

    def add(self, stats: LossStats) -> None:
        sums = self.sums
        for name, value in ("loss", stats.loss), ("count", stats.count), *stats.sums.items():
            sums[name] = sums.get(name, 0.0) + to_float64(value)
        self.items.extend(stats.items)

    def metrics(self, summarise: Summariser | None = None, **more: float) -> Metrics:
        """The means, the count, and what the task derives from them."""
        totals = {name: float(value) for name, value in self.sums.items()}
        count = totals.pop("count", 0.0)
        means = {name: total / count if count else math.nan for name, total in totals.items()}
        metrics = {"loss": math.nan, **means, **more, "count": count}
        if summarise is not None and math.isfinite(metrics["loss"]):
            metrics |= {name: float(x) for name, x in summarise(metrics, self.items).items()}
        return metrics


def evaluate(
    model: nn.Module,
    objective: Objective,
    source: BatchSource,
    device: torch.device,
    summarise: Summariser | None = None,
    epoch: int = 0,
    after_batch: Callable[[], None] = lambda: None,
) -> Metrics:
    """Means over all of a source, with dropout off. Any noise is the same in every call."""
    tally = MetricsTracker()
    was_training = model.training
    model.eval()
    gpus = [device] if device.type == "cuda" else []
    try:
        with (
            torch.no_grad(),
            torch.random.fork_rng(gpus),
            closing(source.batches(epoch, 0, device)) as batches,
            batch_bar(batches, "Evaluating", total=source.num_batches(epoch)) as bar,
        ):
            torch.manual_seed(0)
            for batch in bar:
                tally.add(objective(model, batch))
                after_batch()
    finally:
        model.train(was_training)
    return tally.metrics(summarise)
