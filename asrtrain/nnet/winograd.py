"""Convolution over time with three taps, by Winograd's F(4, 3), for training on a CPU.

Four outputs take six products where the direct sum takes twelve (Lavin and Gray, CVPR 2016). The
backward pass saves as much, and is all matrix products, which the library's convolution is not.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

_TILE, _TAPS = 4, 3
# The polynomials are evaluated here and at infinity. These points round less than 0, ±1 and ±2.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])
# With fewer frames or channels, the transforms cost more than they save.
_FEWEST_FRAMES, _FEWEST_CHANNELS = 128, 128


def _evaluation(coefficients: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


_OF_INPUTS = np.linalg.inv(_evaluation(_TILE + _TAPS - 1)).T.round(12)
_TO_OUTPUTS = _evaluation(_TILE).T
_OF_TAPS = torch.from_numpy(_evaluation(_TAPS)).float()


def is_faster(inputs: Tensor) -> bool:
    """Lower precisions would round too much, and a GPU's library makes its own choice."""
    batch, frames, channels = inputs.shape
    exact = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return exact and batch * frames >= _FEWEST_FRAMES and channels >= _FEWEST_CHANNELS


def convolve(inputs: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
    """[batch, frames, channels], zero-padded to keep its length. `weight` is a Conv2d's."""
    return _Convolution.apply(inputs, weight, bias, dilation)


class _RowSums:
    """A sparse matrix. `embedding_bag` is torch's quickest product of one with a dense matrix."""

    def __init__(self, matrix: Any) -> None:
        rows = sparse.csr_array(matrix, dtype=np.float32)
        rows.eliminate_zeros()
        self._columns, self._starts, self._values = map(
            torch.from_numpy, (rows.indices, rows.indptr, rows.data)
        )

    def __matmul__(self, dense: Tensor) -> Tensor:
        return F.embedding_bag(
            self._columns,
            dense.detach().flatten(0, -2).contiguous(),
            self._starts,
            mode="sum",
            per_sample_weights=self._values,
            include_last_offset=True,
        )


class _Transforms(NamedTuple):
    """Between a minibatch's frames and its tiles' values, which lie point by point."""

    inputs: _RowSums
    outputs: _RowSums
    input_gradients: _RowSums
    output_gradients: _RowSums


@functools.lru_cache(maxsize=256)
def _transforms(batch: int, frames: int, dilation: int) -> _Transforms:
    firsts = np.flatnonzero(np.arange(frames) // dilation % _TILE == 0)  # each tile's first output

    def over_tiles(transform: np.ndarray, start: int) -> Any:
        points, places = transform.shape
        point, sequence, tile, place = np.indices((points, batch, len(firsts), places))
        frame = firsts[tile] + (start + place) * dilation
        real = (frame >= 0) & (frame < frames)
        row = (point * batch + sequence) * len(firsts) + tile
        return sparse.coo_array(
            (transform[point, place][real], (row[real], (sequence * frames + frame)[real])),
            shape=(row.max() + 1, batch * frames),
        )

    inputs, outputs = over_tiles(_OF_INPUTS, -1), over_tiles(_TO_OUTPUTS.T, 0)
    return _Transforms(*map(_RowSums, (inputs, outputs.T, inputs.T, outputs)))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Any:
        batch, frames, channels = inputs.shape
        context.transforms = transforms = _transforms(batch, frames, dilation)
        tiles = (transforms.inputs @ inputs).view(len(_OF_TAPS), -1, channels)
        taps = (_OF_TAPS @ weight.reshape(-1, _TAPS).T).view(len(_OF_TAPS), -1, channels)
        context.save_for_backward(tiles, taps)
        return (transforms.outputs @ torch.bmm(tiles, taps.mT)).add_(bias).view(batch, frames, -1)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Any:
        (tiles, taps), transforms = context.saved_tensors, context.transforms
        products = (transforms.output_gradients @ gradient).view(*tiles.shape[:2], -1)
        of_inputs = transforms.input_gradients @ torch.bmm(products, taps)
        of_weight = _OF_TAPS.T @ torch.bmm(products.mT, tiles).flatten(1)
        return (
            of_inputs.view(*gradient.shape[:2], -1),
            of_weight.view(1, _TAPS, *taps.shape[1:]).permute(2, 3, 0, 1).contiguous(),
            gradient.sum((0, 1)),
            None,
        )
