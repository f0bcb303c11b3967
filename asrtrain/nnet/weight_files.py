"""model.safetensors: tensors, with a versioned description of them in the header."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import atomic_write, check_format
from asrtrain.base.outputs import MODEL_FILE

log = logging.getLogger(__name__)


def write_weights(
    directory: Path, model: nn.Module, kind: str, version: int, description: Mapping[str, Any]
) -> None:
    document = {"format": f"asrtrain {kind}", "version": version, **description}
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: each.cpu().contiguous().clone() for name, each in model.state_dict().items()}
    with atomic_write(directory / MODEL_FILE, durable=True) as stream:
        stream.write(safetensors.torch.save(tensors, {"asrtrain": json.dumps(document)}))


def read_weights(
    directory: Path, kind: str, newest_version: int
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and their description."""
    path = directory / MODEL_FILE
    if not path.is_file():
        raise UserError(f"{directory} has no {MODEL_FILE}. Name the directory of a trained {kind}.")
    try:
        with safetensors.safe_open(path, "pt") as stored:
            document = json.loads((stored.metadata() or {}).get("asrtrain", "null"))
            names = stored.keys()
            tensors = {name: stored.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or train again.") from None
    return tensors, check_format(document, path, kind, newest_version)


def start_from(model: nn.Module, tensors: Mapping[str, Tensor], origin: Path) -> None:
    """Take each tensor whose name and shape fit, and say which of the model's stay new."""
    own = model.state_dict()
    fitting = {
        name: each
        for name, each in tensors.items()
        if name in own and own[name].shape == each.shape
    }
    # Any two networks for the same pdfs have output layers that fit, at least in their biases.
    weights = (name for name, each in model.named_parameters() if each.ndim > 1)
    if not any(name in fitting and not name.startswith("network.output.") for name in weights):
        raise UserError(
            f"No layer of the network in {origin} fits this one. "
            "Use the same --network, --width and context as it was trained with."
        )
    model.load_state_dict(fitting, strict=False)
    fresh = [name for name, _ in model.named_parameters() if name not in fitting]
    log.info("Starting from %s%s.", origin, f", except for {first_few(fresh)}" if fresh else "")
