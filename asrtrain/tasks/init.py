"""--init: starting a network from the shape and the layers of a model folder or an experiment."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from asrtrain.base.errors import UserError
from asrtrain.base.options import declared
from asrtrain.features.options import PipelineOptions
from asrtrain.model.model import Model
from asrtrain.model.network_header import read_description
from asrtrain.nnet.options import NetworkOptions, with_absolute_file

log = logging.getLogger(__name__)

T = TypeVar("T")


def shape_defaults(init: Path, given: NetworkOptions) -> dict[str, Any]:
    """The values in which `init` departs from the defaults, unless another network is asked for."""
    network, pipeline = _shape_of(init)
    usual = NetworkOptions()
    if with_absolute_file(given.network) not in (usual.network, network.network):
        return {}
    if network.network == "tdnn" and pipeline.feature_kind != "fbank":
        network = replace(network, network=usual.network)  # which becomes a tdnn again
    settled = replace(NetworkOptions(network.network).settled(), network=usual.network)
    pairs = [
        (replace(network, dropout=usual.dropout), settled),
        (replace(pipeline, feature_kind=None), PipelineOptions()),
    ]
    return {
        theirs.name: theirs.value
        for pair in pairs
        for theirs, default in zip(*map(declared, pair), strict=True)
        if theirs.value != default.value
    }


def agreed_shape(
    init: Path, network: NetworkOptions, pipeline: PipelineOptions
) -> tuple[NetworkOptions, PipelineOptions]:
    """The shape of `init`, with which options that are not at their defaults must agree."""
    their_network, their_pipeline = _shape_of(init)
    network = replace(network, network=with_absolute_file(network.network))
    their_network = replace(their_network, dropout=network.dropout)
    return _agreed(network, their_network, init), _agreed(pipeline, their_pipeline, init)


def _shape_of(init: Path) -> tuple[NetworkOptions, PipelineOptions]:
    model = Model.load(init)
    network = NetworkOptions.from_stored(read_description(model.path)["network"], model.path)
    return network, model.pipeline.options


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
