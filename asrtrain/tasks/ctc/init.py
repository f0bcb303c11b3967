"""Starting a CTC network from another network's layers."""

import copy
import logging
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from asrtrain.base.errors import UserError
from asrtrain.base.options import declared
from asrtrain.model.ctc.tokens import RECORD_FILE, Tokens
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.own_network import with_absolute_file
from asrtrain.tasks.ctc.options import CtcOptions

log = logging.getLogger(__name__)

T = TypeVar("T")


def with_initial_shape(options: CtcOptions, init: Path) -> CtcOptions:
    """Network and front-end options at their defaults follow `init`. Others must agree with it."""
    spec = NetworkSpec.read(init)
    network = replace(options.network, network=with_absolute_file(options.network.network))
    return replace(
        options,
        network=_agreed(network, replace(spec.network, dropout=network.dropout), init),
        front_end=_agreed(options.front_end, spec.front_end, init),
    )


def start_from(model: NetworkModel, tokens: Tokens, init: Path) -> None:
    """The output layer stays new unless it stood for the same tokens, even if its size fits."""
    _check_inputs(model.spec, NetworkSpec.read(init), init)
    layer = model.output_layer()
    fresh = copy.deepcopy(layer)
    model.start_from(init)
    same_tokens = (init / RECORD_FILE).exists() and Tokens.load(init) == tokens
    if layer is not None and fresh is not None and not same_tokens:
        layer.load_state_dict(fresh.state_dict())


def _agreed(given: T, stored: T, init: Path) -> T:
    taken = []
    for own, usual, theirs in zip(*map(declared, (given, type(given)(), stored)), strict=True):
        if own.value not in (usual.value, theirs.value):
            raise UserError(
                f"--{own.key}={own.text()} does not fit the network in {init}, which has "
                f"--{own.key}={theirs.text()}. Leave it out, or leave out --init."
            )
        if own.value not in (None, theirs.value):
            taken.append(f"--{own.key}={theirs.text()}")
    if taken:
        log.info("As in %s: %s.", init, " ".join(taken))
    return stored


def _check_inputs(spec: NetworkSpec, initial: NetworkSpec, init: Path) -> None:
    if spec.feature_dim != initial.feature_dim:
        raise UserError(
            f"The features have {spec.feature_dim} dimensions, but the network in {init} takes "
            f"{initial.feature_dim}. Make them as for that one, or leave out --init."
        )
    if list(spec.streams.items()) != list(initial.streams.items()):
        raise UserError(
            f"The network in {init} takes the streams and dimensions {initial.streams}, not "
            f"{spec.streams}. Give each --stream that it was trained with, or leave out --init."
        )
