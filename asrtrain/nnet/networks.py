"""The built-in networks.

Each maps [batch, frames, inputs] to [batch, ceil(frames / subsampling), outputs]. Given each
sequence's length, it computes for a padded sequence exactly what it would for that one alone.

A stored model is rebuilt by this code, so what a name computes must never change. Another design
takes another name, or a field that the model stores.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from asrtrain.nnet import winograd
from asrtrain.nnet.options import LSTMS, TDNNS, NetworkOptions
from asrtrain.nnet.own_network import OwnNetwork

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


class InputLayout(NamedTuple):
    """A frame's inputs: `planes` vectors of `bins` (spliced frames, deltas), then `extra` more."""

    planes: int
    bins: int
    extra: int

    @property
    def size(self) -> int:
        return self.planes * self.bins + self.extra


class TdnnShape(NamedTuple):
    """A TDNN's fixed hyperparameters. A model stores them, so the defaults are free to change."""

    dilations: Sequence[int] = (1, 2, 4)  # of the layers in turn, and then again
    filters: int = 32  # of a cnn-tdnn's front


def build_network(
    layout: InputLayout, outputs: int, options: NetworkOptions, tdnn: TdnnShape
) -> nn.Module:
    if options.network == "mlp":
        return Mlp(layout, outputs, options)
    if options.network in TDNNS:
        return Tdnn(layout, outputs, options, tdnn)
    if options.network in LSTMS:
        return Lstm(layout, outputs, options)
    return OwnNetwork(layout.size, outputs, options)


class Mlp(nn.Module):
    def __init__(self, layout: InputLayout, outputs: int, options: NetworkOptions) -> None:
        super().__init__()
        sizes = [layout.size] + [options.width] * (options.layers - 1)
        self.hidden = nn.ModuleList(nn.Linear(size, options.width) for size in sizes)
        self.activation = _ACTIVATIONS[options.activation]()
        self.dropout = nn.Dropout(options.dropout)
        self.output = nn.Linear(options.width, outputs)
        if options.activation == "sigmoid":
            self._initialise_for_sigmoids()

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        hidden = inputs.flatten(0, 1)
        for layer in self.hidden:
            hidden = self.dropout(self.activation(layer(hidden)))
        return self.output(hidden).unflatten(0, inputs.shape[:2])

    def _initialise_for_sigmoids(self) -> None:
        """Kaldi nnet1's large weights and negative biases: torch's defaults stall a deep stack."""
        layers = [module for module in self.modules() if isinstance(module, nn.Linear)]
        for layer in layers:
            gain = 3.5 / math.sqrt(12) if layer is layers[0] else 3.5
            nn.init.xavier_normal_(layer.weight, gain)
            nn.init.uniform_(layer.bias, -4, 0)
        nn.init.zeros_(self.output.bias)


class Tdnn(nn.Module):
    """A time-delay network: residual dilated convolutions over time, after subsampling."""

    def __init__(
        self, layout: InputLayout, outputs: int, options: NetworkOptions, shape: TdnnShape
    ) -> None:
        super().__init__()
        self.subsampling = options.frames_per_step
        self.front = (
            Conv2dSubsampling(layout, options, shape.filters)
            if options.network == "cnn-tdnn"
            else StackingSubsampling(layout, options)
        )
        self.hidden = nn.ModuleList(
            TdnnLayer(options, shape.dilations[index % len(shape.dilations)])
            for index in range(options.layers)
        )
        self.norm = nn.LayerNorm(options.width)
        self.output = nn.Linear(options.width, outputs)

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        steps = subsampled(lengths, self.subsampling)
        hidden = self.front(inputs, lengths)
        for layer in self.hidden:
            hidden = layer(hidden, steps)
        return self.output(self.norm(hidden))


class TdnnLayer(nn.Module):
    def __init__(self, options: NetworkOptions, dilation: int) -> None:
        super().__init__()
        width = options.width
        self.norm = nn.LayerNorm(width)
        # Two-dimensional, since only that form has fast kernels for channels-last tensors.
        self.convolution = nn.Conv2d(
            width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation)
        )
        self.activation = _ACTIVATIONS[options.activation]()
        self.dropout = SequenceDropout(options.dropout)

    def forward(self, hidden: Tensor, steps: Tensor | None) -> Tensor:
        change = self._convolve(zero_padding(self.norm(hidden), steps))
        return hidden + self.dropout(self.activation(change))

    def _convolve(self, inputs: Tensor) -> Tensor:
        layer = self.convolution
        if self.training and layer.bias is not None and winograd.is_faster(inputs):
            return winograd.convolve(inputs, layer.weight, layer.bias, layer.dilation[1])
        return layer(inputs.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)


class Lstm(nn.Module):
    def __init__(self, layout: InputLayout, outputs: int, options: NetworkOptions) -> None:
        super().__init__()
        self.subsampling = options.frames_per_step
        self.front = StackingSubsampling(layout, options)
        directions = 2 if options.network == "blstm" else 1
        units = -(-options.width // directions)
        self.hidden = nn.LSTM(
            options.width,
            units,
            options.layers,
            batch_first=True,
            dropout=options.dropout if options.layers > 1 else 0,
            bidirectional=directions == 2,
        )
        self.dropout = SequenceDropout(options.dropout)
        self.norm = nn.LayerNorm(units * directions)
        self.output = nn.Linear(units * directions, outputs)

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        hidden = self.front(inputs, lengths)
        if (steps := subsampled(lengths, self.subsampling)) is None:
            hidden = self.hidden(hidden)[0]
        else:
            packed = pack_padded_sequence(hidden, steps.cpu(), True, enforce_sorted=False)
            packed = self.hidden(packed)[0]
            hidden = pad_packed_sequence(packed, True, total_length=hidden.shape[1])[0]
        return self.output(self.dropout(self.norm(hidden)))


class StackingSubsampling(nn.Module):
    """Lowers the frame rate by projecting each group of frames together."""

    def __init__(self, layout: InputLayout, options: NetworkOptions) -> None:
        super().__init__()
        self.subsampling = options.frames_per_step
        self.projection = nn.Linear(layout.size * self.subsampling, options.width)

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        whole = _pad_to_multiple(zero_padding(inputs, lengths), self.subsampling)
        return self.projection(whole.unflatten(1, (-1, self.subsampling)).flatten(2))


class Conv2dSubsampling(nn.Module):
    """Two convolutions over time and frequency, each pooled along frequency."""

    def __init__(self, layout: InputLayout, options: NetworkOptions, filters: int) -> None:
        super().__init__()
        self.layout = layout
        self.subsampling = stride = options.frames_per_step
        self.first = nn.Conv2d(layout.planes, filters, (stride + 4, 5), (stride, 1), padding=2)
        self.second = nn.Conv2d(filters, filters, 3, padding=1)
        self.pool = nn.MaxPool2d((1, 2), ceil_mode=True)
        self.activation = _ACTIVATIONS[options.activation]()
        pooled_bins = -(-layout.bins // 4)
        self.projection = nn.Linear(filters * pooled_bins + layout.extra, options.width)

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        planes, bins, _ = self.layout
        inputs = _pad_to_multiple(zero_padding(inputs, lengths), self.subsampling)
        image = inputs[..., : planes * bins].unflatten(2, (planes, bins)).transpose(1, 2)
        # Only a copy marks one plane as channels-last, whose backward pass is five times as fast.
        image = self.first(image.clone(memory_format=torch.channels_last))
        image = self.activation(self.pool(image))
        steps = subsampled(lengths, self.subsampling)
        image = zero_padding(image.transpose(1, 2), steps).transpose(1, 2)
        image = self.activation(self.pool(self.second(image)))
        extra = inputs[:, :: self.subsampling, planes * bins :].to(image.dtype)
        return self.projection(torch.cat([image.permute(0, 2, 3, 1).flatten(2), extra], dim=2))


class SequenceDropout(nn.Dropout):
    """Drops a unit for a whole sequence. Neighbouring frames would otherwise fill in for it."""

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return hidden
        return hidden * F.dropout(torch.ones_like(hidden[:, :1]), self.p)


def subsampled(lengths: Tensor | None, subsampling: int) -> Tensor | None:
    return None if lengths is None else (lengths + subsampling - 1) // subsampling


def zero_padding(sequences: Tensor, lengths: Tensor | None) -> Tensor:
    """Zero [batch, time, ...] past each length, as a convolution finds it past a sequence's end."""
    if lengths is None:
        return sequences
    real = torch.arange(sequences.shape[1], device=sequences.device) < lengths[:, None]
    return sequences * real.view(*real.shape, *[1] * (sequences.dim() - 2))


def _pad_to_multiple(inputs: Tensor, size: int) -> Tensor:
    missing = -inputs.shape[1] % size
    return F.pad(inputs, (0, 0, 0, missing)) if missing else inputs
