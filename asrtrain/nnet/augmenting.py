"""The loader's augmentation, applied to a whole chunk at once on the device that trains."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from asrtrain.loading.augment import Distortion


def distorted(
    inputs: Tensor, distortion: Distortion, bounds: np.ndarray, move: Callable[[np.ndarray], Tensor]
) -> Tensor:
    """`distortion` has the frames of all utterances end to end, and a row of bins for each.

    `bounds` delimit the utterances after their stretch. `move` takes an array to the device.
    """
    frames, bins, masked_frames, masked_bins = map(move, distortion)
    lengths = np.diff(bounds)
    owners = move(np.repeat(np.arange(len(lengths)), lengths))

    below, above, fraction = _neighbours(frames)
    inputs = torch.lerp(inputs[below], inputs[above], fraction[:, None])
    features = inputs[:, : bins.shape[1]]
    below, above, fraction = (each[owners] for each in _neighbours(bins))
    warped = torch.lerp(features.gather(1, below), features.gather(1, above), fraction)

    sums = warped.new_zeros(bins.shape).index_add_(0, owners, warped)
    means = sums / move(lengths)[:, None]
    features[:] = torch.where(masked_frames[:, None] | masked_bins[owners], means[owners], warped)
    return inputs


def _neighbours(positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return positions.floor().long(), positions.ceil().long(), positions.frac().float()
