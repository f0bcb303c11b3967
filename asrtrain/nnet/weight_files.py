"""model.safetensors: tensors, with a versioned description of them in the header."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import atomic_write
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.model.network_header import as_header, read_description

log = logging.getLogger(__name__)


def write_weights(
    directory: Path, model: nn.Module, kind: str, version: int, description: Mapping[str, Any]
) -> None:
    document = {"format": f"asrtrain {kind}", "version": version, **description}
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {
        name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()
    }
    with atomic_write(directory / MODEL_FILE, durable=True) as stream:
        stream.write(safetensors.torch.save(tensors, as_header(document)))


def read_weights(
    directory: Path, kind: str, newest_version: int
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and their description."""
    description = read_description(directory, kind, newest_version)
    return safetensors.torch.load_file(directory / MODEL_FILE), description


def load_matching(model: nn.Module, tensors: Mapping[str, Tensor], origin: Path) -> None:
    """Take each tensor whose name and shape fit, and say which of the model's stay new."""
    own = model.state_dict()
    fitting = {
        name: tensor
        for name, tensor in tensors.items()
        if name in own and own[name].shape == tensor.shape
    }
    # Any two networks for the same pdfs have output layers that fit, at least in their biases.
    weights = (name for name, param in model.named_parameters() if param.ndim > 1)
    if not any(name in fitting and not name.startswith("network.output.") for name in weights):
        raise UserError(
            f"No layer of the network in {origin} fits this one. "
            "Use the same --network, --width and context as it was trained with."
        )
    model.load_state_dict(fitting, strict=False)
    fresh = [name for name, _ in model.named_parameters() if name not in fitting]
    log.info("Starting from %s%s.", origin, f", except for {first_few(fresh)}" if fresh else "")
