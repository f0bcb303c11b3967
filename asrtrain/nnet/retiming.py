"""Carrying a network's first layer over to another subsampling factor."""

from collections.abc import Mapping

import torch
from torch import Tensor

_CONVOLUTION, _STACKING = "network.front.first.weight", "network.front.projection.weight"


def retimed(tensors: Mapping[str, Tensor], before: int, after: int) -> dict[str, Tensor]:
    """A built-in network's tensors. The first layer answers a steady sound as it did."""
    changed = dict(tensors)
    if (kernel := tensors.get(_CONVOLUTION)) is not None:
        changed[_CONVOLUTION] = _resampled(kernel, kernel.shape[2] + after - before)
    elif (weight := tensors.get(_STACKING)) is not None:
        changed[_STACKING] = _resampled(weight.unflatten(1, (before, -1)), after).flatten(1)
    return changed


def _resampled(taps: Tensor, count: int) -> Tensor:
    """Share each tap of [..., taps, columns] out among the new ones that it overlaps."""
    shares = torch.eye(taps.shape[-2]).repeat_interleave(count, 0).unflatten(0, (count, -1))
    return shares.sum(1) / count @ taps
