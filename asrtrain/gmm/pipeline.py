"""A GMM's input pipeline, which gives the few, nearly uncorrelated features that it needs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.features.transforms import cepstra
from asrtrain.model.scorer import FRONT_END_FILE, ScorerSpec

_KIND, _VERSION = "GMM front end", 1
_STATICS = 13
_OPTIONS = PipelineOptions(cmvn="speaker", norm_vars=False, delta_order=2)


def new_pipeline(data: FeatureSet, sample: Sequence[str]) -> InputPipeline:
    """It projects to cepstra, or for other kinds of features to a sample's principal components."""
    dim, kind = data.type.dim, data.type.kind
    identity, statics = np.eye(dim, dtype=np.float32), min(_STATICS, dim)
    if kind == "fbank":
        projection = cepstra(identity, statics)
    elif kind == "mfcc" or dim == statics:
        projection = identity[:, :statics]
    else:
        centring = InputPipeline(data.type, PipelineOptions(cmvn="speaker"))
        frames = (centring.read(data, key).astype(np.float64) for key in sample)
        _, axes = np.linalg.eigh(sum(matrix.T @ matrix for matrix in frames))
        projection = axes[:, ::-1][:, :statics]
    return InputPipeline(data.type, _OPTIONS, {}, np.ascontiguousarray(projection, np.float32))


def read_spec(exp: Path) -> ScorerSpec:
    stored = read_json(path := exp / FRONT_END_FILE, _KIND, _VERSION)
    try:
        projection = np.array(stored["projection"], np.float32, ndmin=2)
        features = FeatureType.from_json(len(projection), stored)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged. Restore it or train again.") from None
    return ScorerSpec(InputPipeline(features, _OPTIONS, {}, projection))


def write_pipeline(pipeline: InputPipeline, exp: Path) -> None:
    assert pipeline.projection is not None
    content = {**pipeline.features.to_json(), "projection": pipeline.projection.tolist()}
    write_json(exp / FRONT_END_FILE, _KIND, _VERSION, content)
