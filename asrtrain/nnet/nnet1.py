"""Kaldi's nnet1 models, read as an mlp of ours."""

import itertools
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from asrtrain.base.errors import UserError
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.options import NetworkOptions
from asrtrain.tables.objects import ObjectReader, reading_object

_ACTIVATIONS: dict[str, Literal["sigmoid", "tanh"]] = {"<Sigmoid>": "sigmoid", "<Tanh>": "tanh"}
_TRAINING_SETTINGS = ("<LearnRateCoef>", "<BiasLearnRateCoef>", "<MaxNorm>")
_SUPPORTED = (
    "asrtrain imports a Splice of consecutive frames, AddShift and Rescale, then AffineTransform "
    "or LinearTransform layers with Sigmoid or Tanh between them, and a Softmax"
)


class Component(NamedTuple):
    kind: str
    outputs: int
    inputs: int
    data: list[np.ndarray]


class _Affine(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


def read_components(path: Path) -> list[Component]:
    with reading_object(path) as reader:
        reader.expect("<Nnet>")
        components = []
        while (kind := reader.token()) != "</Nnet>":
            if kind != "<!EndOfComponent>":
                outputs, inputs = reader.int32(), reader.int32()
                data = _read_data(reader, kind, outputs, inputs)
                components.append(Component(kind, outputs, inputs, data))
    return components


def convert(components: list[Component], options: PipelineOptions, place: str) -> NetworkModel:
    """The model that computes what the feature transform and the network do, one after another."""
    for before, after in itertools.pairwise(components):
        if before.outputs != after.inputs:
            raise UserError(
                f"{place}: {before.kind} gives {before.outputs} values and {after.kind} takes "
                f"{after.inputs}. Use the feature transform that the network was trained with."
            )
    rest = list(components)
    left, right = _take_context(rest, place)
    shift, scale = _take_standardisation(rest)
    layers, activation = _as_layers(rest, place)
    network = NetworkOptions(
        network="mlp",
        layers=len(layers) - 1,
        width=max(len(layer.bias) for layer in layers[:-1]),
        activation=activation,
        dropout=0.0,
        left_context=left,
        right_context=right,
    )
    feature_dim = components[0].inputs // (options.delta_order + 1)
    pipeline = InputPipeline(FeatureType(feature_dim), options)
    model = NetworkModel(NetworkSpec(network, pipeline, len(layers[-1].bias)))
    if len(model.shift) != len(shift):
        raise UserError(f"{place}: the network's input does not fit delta_opts. Correct that file.")
    model.shift.copy_(torch.from_numpy(shift))
    model.scale.copy_(torch.from_numpy(scale))
    linears = (module for module in model.modules() if isinstance(module, torch.nn.Linear))
    for linear, layer in zip(linears, layers, strict=True):
        # A narrower layer is widened with units that nothing reads.
        rows, columns = layer.weight.shape
        linear.weight.data.zero_()[:rows, :columns] = torch.tensor(layer.weight)
        linear.bias.data.zero_()[:rows] = torch.tensor(layer.bias)
    return model


def _read_data(reader: ObjectReader, kind: str, outputs: int, inputs: int) -> list[np.ndarray]:
    if kind == "<Splice>":
        return [reader.int_vector()]
    if kind in (*_ACTIVATIONS, "<Softmax>"):
        return []
    if kind not in ("<AddShift>", "<Rescale>", "<AffineTransform>", "<LinearTransform>"):
        raise UserError(f"{reader.name} has a {kind[:40]} component. {_SUPPORTED}.")
    while reader.peek_token() in _TRAINING_SETTINGS:
        reader.token()
        reader.float32()
    if kind in ("<AddShift>", "<Rescale>"):
        data = [reader.vector()]
    else:
        data = [reader.matrix()]
        data.append(reader.vector() if kind == "<AffineTransform>" else np.zeros(len(data[0])))
    if any(array.shape != (outputs, inputs)[: array.ndim] for array in data):
        raise reader.error(f"the values of {kind} do not have the size that it declares")
    return data


def _take_context(components: list[Component], place: str) -> tuple[int, int]:
    offsets = [0]
    if components and components[0].kind == "<Splice>":
        offsets = components.pop(0).data[0].tolist()
    if not components or 0 not in offsets or (np.diff(offsets) != 1).any():
        raise UserError(f"{place} has another shape. {_SUPPORTED}.")
    return -offsets[0], offsets[-1]


def _take_standardisation(components: list[Component]) -> tuple[np.ndarray, np.ndarray]:
    shift, scale = np.zeros(components[0].inputs), np.ones(components[0].inputs)
    if components and components[0].kind == "<AddShift>":
        shift += components.pop(0).data[0]
    if components and components[0].kind == "<Rescale>":
        scale *= components.pop(0).data[0]
    return shift, scale


def _as_layers(
    components: list[Component], place: str
) -> tuple[list[_Affine], Literal["sigmoid", "tanh"]]:
    """One affine layer for each stretch between activations."""
    layers: list[_Affine] = []
    activations = []
    for component in components[:-1]:
        if component.kind in _ACTIVATIONS:
            activations.append(_ACTIVATIONS[component.kind])
        elif len(component.data) != 2 or len(layers) < len(activations):
            raise UserError(f"{place} has a {component.kind} out of place. {_SUPPORTED}.")
        elif len(layers) == len(activations):
            layers.append(_Affine(*component.data))
        else:
            weight, bias = component.data
            layers[-1] = _Affine(weight @ layers[-1].weight, weight @ layers[-1].bias + bias)
    alternates = len(layers) == len(activations) + 1 and len(set(activations)) == 1
    if not alternates or components[-1].kind != "<Softmax>":
        raise UserError(f"{place} has another shape. {_SUPPORTED}.")
    return layers, activations[0]
