"""A user's own nn.Module, named by its import path."""

import ast
import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from asrtrain.base.errors import UserError
from asrtrain.nnet.options import NetworkOptions, with_absolute_file


class OwnNetwork(nn.Module):
    """Builds `Class(inputs, outputs, **network_args)`, and checks the shape of what it returns."""

    def __init__(self, inputs: int, outputs: int, options: NetworkOptions) -> None:
        super().__init__()
        self._name = f"--network={options.network}"
        self._outputs, self._subsampling = outputs, options.frames_per_step
        make = _find(options.network)
        keywords = dict(_parse_argument(text) for text in options.network_arg)
        try:
            inspect.signature(make).bind(inputs, outputs, **keywords)
        except TypeError as error:
            raise UserError(
                f"{self._name} must take (inputs, outputs) and each --network-arg: {error}."
            ) from None
        self.module = make(inputs, outputs, **keywords)
        if not isinstance(self.module, nn.Module):
            raise UserError(f"{self._name} must make a torch.nn.Module.")
        self.source = _file_of(make)
        self._takes_lengths = "lengths" in inspect.signature(self.module.forward).parameters

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        logits = self.module(inputs, **({"lengths": lengths} if self._takes_lengths else {}))
        expected = (len(inputs), -(-inputs.shape[1] // self._subsampling), self._outputs)
        if (found := tuple(getattr(logits, "shape", ()))) != expected:
            raise UserError(
                f"{self._name} turned {tuple(inputs.shape)} into {found}, not {expected}. It must "
                "return [batch, frames, outputs]; if it lowers the frame rate, set --subsampling."
            )
        return logits


def find_source(network: str, directory: Path) -> Path:
    """The file that defines the network of the model in `directory`."""
    return _file_of(_find(with_absolute_file(network, directory)))


def _file_of(make: Any) -> Path:
    return Path(getattr(inspect.getmodule(make), "__file__", None) or os.devnull)


def _find(path: str) -> Any:
    home, _, name = path.rpartition(":" if ":" in path else ".")
    try:
        return getattr(_import_file(home) if home.endswith(".py") else _import(home), name)
    except (ImportError, OSError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot load --network={path}: {error}. Put the module on PYTHONPATH, "
            "or name it as file.py:Class."
        ) from None


def _import(module: str) -> ModuleType:
    # A console script, unlike `python`, does not look in the working directory.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    return importlib.import_module(module)


def _import_file(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_network_{Path(path).stem}", path)
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    # The loader would leave a __pycache__ in a model folder.
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    return module


def _parse_argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"--network-arg takes NAME=VALUE, not {text!r}.")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
