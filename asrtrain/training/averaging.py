"""An exponential moving average of a model's weights and running statistics."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage:
    """The exponential moving average (EMA) of a model. With no decay, it does nothing."""

    def __init__(self, model: nn.Module, decay: float | None) -> None:
        self._decay = decay or 0.0
        tensors = [*model.parameters(), *model.buffers()] if decay else []
        # A constant such as the log prior of an unseen class would average to NaN.
        self._live = [x.detach() for x in tensors if x.is_floating_point() and x.isfinite().all()]
        self.values = [tensor.clone() for tensor in self._live]

    def update(self, steps: int) -> None:
        if self.values:
            # A shorter memory at first, so that the random starting weights are soon forgotten.
            decay = min(self._decay, steps / (steps + 9))
            torch._foreach_lerp_(self.values, self._live, 1 - decay)

    def load(self, values: list[Tensor]) -> None:
        _copy(self.values, values)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Swap the averaged weights into the model within the block."""
        trained = [tensor.clone() for tensor in self._live]
        _copy(self._live, self.values)
        try:
            yield
        finally:
            _copy(self._live, trained)


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
