"""Whisper's encoder on audio of up to 30 s, at a cost in proportion to its length.

Whisper was trained with short clips padded to 30 s, and its states are worse without the padding.
But the padding's own states hardly depend on the speech. So their attention keys and values are
computed once, and each clip attends to a sample of those.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.models.whisper.modeling_whisper import WhisperEncoder

# Stored models were trained on the states that these give, so they must not change.
_STRIDE = 10  # one position of the padding stands for this many
_MIXED = 0.4  # the share of the layers, from the top, whose states are averaged
_SILENCE = -0.8  # the floor of Whisper's log-mel scale, for speech at the level that we give it


class UnpaddedWhisper(WhisperEncoder):
    layers: Any
    padding: Tensor  # [layers, keys and values, positions, dim]

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        shape = config.encoder_layers, 2, config.max_source_positions // _STRIDE, config.d_model
        self.register_buffer("padding", torch.zeros(shape))

    @torch.no_grad()
    def record_padding(self) -> None:
        frames = 2 * self.config.max_source_positions
        hidden = self._embedded(torch.full((1, self.config.num_mel_bins, frames), _SILENCE))
        for layer, padding in zip(self.layers, self.padding, strict=True):
            normal = layer.self_attn_layer_norm(hidden)[0, _STRIDE - 1 :: _STRIDE]
            padding[0], padding[1] = layer.self_attn.k_proj(normal), layer.self_attn.v_proj(normal)
            hidden = layer(hidden, None)

    def states(self, mel: Tensor) -> Tensor:
        """[positions, dim], from [1, bins, frames]."""
        hidden, states = self._embedded(mel)[0], []
        for layer, padding in zip(self.layers, self.padding, strict=True):
            normal = layer.self_attn_layer_norm(hidden)
            hidden = hidden + _attend(
                layer.self_attn, normal, padding[:, hidden.shape[0] // _STRIDE :]
            )
            hidden = hidden + layer.fc2(F.gelu(layer.fc1(layer.final_layer_norm(hidden))))
            states.append(hidden)
        top = torch.stack(states[-math.ceil(_MIXED * len(states)) :])
        return self.layer_norm(top).float().mean(dim=0)

    def _embedded(self, mel: Tensor) -> Tensor:
        hidden = F.gelu(self.conv2(F.gelu(self.conv1(mel)))).transpose(1, 2)
        return hidden + self.embed_positions.weight[: hidden.shape[1]]


def log_mel(samples: Tensor, preprocessor: Any) -> Tensor:
    """[1, bins, frames], as from the preprocessor. The DFT is a convolution, which ONNX has."""
    size = preprocessor.n_fft
    basis = np.fft.rfft(np.diag(np.hanning(size + 1)[:-1])).T
    filters = torch.from_numpy(preprocessor.mel_filters.T[:, :, None]).float()
    padded = F.pad(samples[None, None], (size // 2, size // 2), mode="reflect")
    real, imaginary = (
        F.conv1d(padded, torch.from_numpy(part[:, None]).float(), stride=preprocessor.hop_length)
        for part in (basis.real, basis.imag)
    )
    power = (real * real + imaginary * imaginary)[..., :-1]
    levels = F.conv1d(power, filters).clamp(min=1e-10).log10()
    return (torch.maximum(levels, levels.max() - 8) + 4) / 4


def _attend(attention: Any, inputs: Tensor, padding: Tensor) -> Tensor:
    keys = torch.cat([attention.k_proj(inputs), padding[0]])
    values = torch.cat([attention.v_proj(inputs), padding[1]])
    bias = F.pad(
        inputs.new_zeros(1, inputs.shape[0]), (0, padding.shape[1]), value=math.log(_STRIDE)
    )
    queries, keys, values = (
        rows.view(1, -1, attention.num_heads, attention.head_dim).transpose(1, 2)
        for rows in (attention.q_proj(inputs), keys, values)
    )
    attended = F.scaled_dot_product_attention(queries, keys, values, bias)
    return attention.out_proj(attended[0].transpose(0, 1).flatten(1))
