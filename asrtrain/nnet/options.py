"""Options of the networks. Reading them does not import torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from asrtrain.base.errors import UserError, suggest
from asrtrain.base.options import auto, from_record, option

TDNNS, LSTMS = ("tdnn", "cnn-tdnn"), ("lstm", "blstm")
BUILT_IN = ("mlp", *TDNNS, *LSTMS)


@dataclass(frozen=True)
class NetworkOptions:
    """The network."""

    network: str = option(
        "cnn-tdnn", f"{', '.join(BUILT_IN)}, or your own as package.module:Class or file.py:Class"
    )
    layers: int = option(6, "hidden layers", at_least=1, at_most=100)
    width: int = option(256, "units in each hidden layer", at_least=1, at_most=65536)
    activation: Literal["relu", "gelu", "tanh", "sigmoid"] = option(
        "relu", "of the hidden layers, except in an LSTM"
    )
    dropout: float = option(0.1, "chance that a hidden unit is dropped", at_least=0, below=1)
    subsampling: int | None = auto(
        "input frames for each step of the hidden layers; auto is 1 for mlp and your own, else 2",
        at_least=1,
        at_most=8,
    )
    left_context: int | None = auto(
        "earlier frames spliced on; auto is 5 for mlp, else 0", at_least=0
    )
    right_context: int | None = auto(
        "later frames spliced on; auto is 5 for mlp, else 0", at_least=0
    )
    network_arg: tuple[str, ...] = option(
        (), "NAME=VALUE: a keyword for your own network's constructor", repeated=True
    )

    def __post_init__(self) -> None:
        if self.network not in BUILT_IN and not {".", ":"} & set(self.network):
            raise UserError(
                f"--network must be one of {', '.join(BUILT_IN)}, or an import path such as "
                f"my_nets:MyNet, not {self.network!r}.{suggest(self.network, BUILT_IN)}"
            )
        if self.network == "mlp" and self.subsampling not in (None, 1):
            raise UserError("An mlp sees one frame at a time. Leave out --subsampling.")

    @property
    def context(self) -> tuple[int, int]:
        usual = 5 if self.network == "mlp" else 0
        left, right = self.left_context, self.right_context
        return usual if left is None else left, usual if right is None else right

    @property
    def frames_per_step(self) -> int:
        return self.subsampling or (2 if self.network in TDNNS + LSTMS else 1)

    def settled(self) -> "NetworkOptions":
        """With no `auto` left, so that a stored model does not depend on later defaults."""
        left, right = self.context
        return replace(
            self, left_context=left, right_context=right, subsampling=self.frames_per_step
        )

    @classmethod
    def from_stored(cls, record: dict[str, Any], directory: Path) -> "NetworkOptions":
        """A network's source file may be named relative to the model's `directory`."""
        stored = from_record(cls, record)
        return replace(stored, network=with_absolute_file(stored.network, directory))


def with_absolute_file(path: str, directory: Path = Path()) -> str:
    """The same import path, in a form that works from any directory if it names a file."""
    home, _, name = path.rpartition(":")
    return f"{(directory / home).resolve()}:{name}" if home.endswith(".py") else path
