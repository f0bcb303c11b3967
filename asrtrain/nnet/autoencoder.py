"""A denoising autoencoder on top of the layers that earlier ones trained."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.base.errors import UserError
from asrtrain.model.network_header import KIND, VERSION, read_description
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.weight_files import write_weights


class Autoencoder(nn.Module):
    """Trains the top hidden layer of `spec`, a sigmoid MLP. The decoder is its transpose."""

    def __init__(self, spec: NetworkSpec, corruption: float) -> None:
        super().__init__()
        self.corruption = corruption
        self.stack = NetworkModel(spec)
        del self.stack.network.output
        # A plain list, so that no layer is registered, and stored, a second time.
        self._layers = [module for module in self.stack.modules() if isinstance(module, nn.Linear)]
        *lower, top = self._layers
        for layer in lower:
            layer.requires_grad_(False)
        nn.init.xavier_uniform_(top.weight, gain=4 if lower else 1)
        nn.init.zeros_(top.bias)
        self.decoder_bias = nn.Parameter(torch.zeros(top.in_features))

    def forward(self, inputs: Tensor) -> Tensor:
        """The reconstruction loss, summed over [frames, inputs]."""
        *lower, top = self._layers
        clean = (inputs + self.stack.shift) * self.stack.scale
        for layer in lower:
            clean = layer(clean).sigmoid()
        kept = torch.rand(clean.shape, device=clean.device) >= self.corruption
        code = top(clean * kept).sigmoid()
        decoded = F.linear(code, top.weight.T, self.decoder_bias).to(inputs.dtype)
        # Features are real numbers, and the outputs of a sigmoid layer are like probabilities.
        loss = F.binary_cross_entropy_with_logits if lower else F.mse_loss
        return loss(decoded, clean.to(inputs.dtype), reduction="sum")

    def save(self, directory: Path) -> None:
        """Save the stack as a network with no output layer, for train-dnn to start from."""
        description = {**self.stack.spec.to_json(), "pretrained": True}
        write_weights(directory, self.stack, KIND, VERSION, description)


def is_pretrained(directory: Path) -> bool:
    try:
        return bool(read_description(directory).get("pretrained"))
    except UserError:
        return False
