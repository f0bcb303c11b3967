"""A network with two output layers in training, which become one in the stored model."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from asrtrain.base.errors import UserError
from asrtrain.nnet.model import NetworkModel

# The two layers err differently, so their mix beats either, at no cost in decoding.
_XENT_SHARE = 1 / 3


class ChainNetwork(nn.Module):
    """The second layer learns by cross-entropy. With the priors added, it gives posteriors."""

    log_priors: Tensor

    def __init__(self, network: NetworkModel, counts: np.ndarray, with_xent: bool) -> None:
        super().__init__()
        self.network = network
        self.xent = copy.deepcopy(network.output_layer()) if with_xent else None
        if with_xent and self.xent is None:
            raise UserError(
                f"{network.spec.network.network} does not end in an nn.Linear, beside which the "
                "cross-entropy could have its own. Add one, or set --xent-regularize=0."
            )
        self.register_buffer("log_priors", torch.from_numpy(counts + 1).log().float())

    def forward(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | None]:
        """The outputs for LF-MMI and, in training, the logits for the cross-entropy."""
        layer = self.network.output_layer()
        if not self.training or self.xent is None or layer is None:
            # Training saves the cost of masking: its padding is the utterance's own frames.
            return self.network(inputs, None if self.training else lengths), None
        hidden: list[Tensor] = []
        with layer.register_forward_pre_hook(lambda _, given: hidden.extend(given)):
            outputs = self.network(inputs)
        return outputs, self.xent(hidden[0]).reshape(outputs.shape) + self.log_priors

    def merged(self) -> NetworkModel:
        network = copy.deepcopy(self.network)
        if self.xent is not None and (layer := network.output_layer()) is not None:
            for own, other in zip(layer.parameters(), self.xent.parameters(), strict=True):
                own.data.lerp_(other.data, _XENT_SHARE)
        return network
