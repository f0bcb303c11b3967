"""Speech recognition recipes in Kaldi's style.

Each command is a function here: `asrtrain make-fbank --num-mel-bins=40 data/train` is
`asrtrain.make_fbank("data/train", num_mel_bins=40)`. Submodules are private.
"""

from importlib import import_module
from typing import Any

from asrtrain.base.errors import UserError
from asrtrain.steps import COMMANDS

__version__ = "0.1.0"

# Imported on first use, so that `import asrtrain` does not wait for torch.
_HOMES = {
    "Recogniser": "asrtrain.recognition.recogniser",
    "fit": "asrtrain.training.api",
    **{command.function: command.module for command in COMMANDS.values()},
}

__all__ = ["UserError"]
__all__ += sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'asrtrain' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
