"""The versioned description in the header of model.safetensors. Reading it needs no torch."""

import json
import pkgutil
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import safetensors

from asrtrain.base.errors import UserError
from asrtrain.base.files import check_format
from asrtrain.base.options import from_record
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.model.scorer import ScorerSpec

KIND, VERSION = "network", 2

_HEADER_KEY = "asrtrain"
_LSTM_MEMORY = 100  # frames: about the mean history of a frame in its training windows


def read_description(
    directory: Path, kind: str = KIND, newest_version: int = VERSION
) -> dict[str, Any]:
    path = directory / MODEL_FILE
    if not path.is_file():
        raise UserError(f"{directory} has no {MODEL_FILE}. Name the directory of a trained {kind}.")
    try:
        with safetensors.safe_open(path, "np") as stored:
            document = json.loads((stored.metadata() or {}).get(_HEADER_KEY, "null"))
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or train again.") from None
    return check_format(document, path, kind, newest_version)


def read_spec(directory: Path) -> ScorerSpec:
    return spec_from_json(read_description(directory))


def source_files(directory: Path) -> list[Path]:
    """The code that is part of a network of the user's own. Only finding that needs torch."""
    network = read_description(directory)["network"]["network"]
    if "." not in network and ":" not in network:
        return []
    return [pkgutil.resolve_name("asrtrain.nnet.own_network:find_source")(network, directory)]


def spec_from_json(stored: dict[str, Any]) -> ScorerSpec:
    """Version 1 has no record of the features, and a label for each frame."""
    features = FeatureType.from_json(stored["feature_dim"], stored.get("features", {}))
    options = from_record(PipelineOptions, stored["front_end"])
    pipeline = InputPipeline(features, options, stored["streams"])
    rates = stored["network"]["subsampling"], stored.get("frames_per_label", 1)
    return ScorerSpec(pipeline, *rates, _context(stored))


def _context(stored: dict[str, Any]) -> tuple[int, int] | None:
    """The receptive field. A BLSTM's has no end, and that of a user's own network is unknown."""
    network = stored["network"]
    kind, stride = network["network"], network["subsampling"]
    if kind in ("tdnn", "cnn-tdnn"):
        dilations = stored.get("tdnn", {}).get("dilations", (1, 2, 4))
        before = after = stride * sum(islice(cycle(dilations), network["layers"]))
        if kind == "cnn-tdnn":
            before = after = before + stride + 2
    elif kind in ("mlp", "lstm"):
        before, after = _LSTM_MEMORY if kind == "lstm" else 0, 0
    else:
        return None
    return before + (network["left-context"] or 0), after + (network["right-context"] or 0)


def as_header(description: dict[str, Any]) -> dict[str, str]:
    return {_HEADER_KEY: json.dumps(description)}
