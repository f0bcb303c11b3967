"""A GMM as a model: its input pipeline, its final.mdl, and its Gaussians as a scorer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.decoder.aligner import FIT_STRIDE, Decodable, Fit
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.features.transforms import cepstra
from asrtrain.gmm.am_diag_gmm import AmDiagGmm, moments_of
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.model.scorer import FRONT_END_FILE, Scorer, ScorerSpec
from asrtrain.tables.objects import reading_object, writing_object

_KIND, _VERSION = "GMM front end", 1
_STATICS = 13
_OPTIONS = PipelineOptions(cmvn="speaker", norm_vars=False, delta_order=2)


def new_pipeline(data: FeatureSet, sample: Sequence[str]) -> InputPipeline:
    """A few nearly uncorrelated features: cepstra, or else a sample's principal components."""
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
    return ScorerSpec(InputPipeline(features, _OPTIONS, {}, projection), context=(0, 0))


def write_pipeline(pipeline: InputPipeline, exp: Path) -> None:
    assert pipeline.projection is not None
    content = {**pipeline.features.to_json(), "projection": pipeline.projection.tolist()}
    write_json(exp / FRONT_END_FILE, _KIND, _VERSION, content)


class GmmScorer(Scorer):
    def __init__(self, path: Path, device: str) -> None:
        with reading_object(path / "final.mdl") as reader:
            self.num_outputs = TransitionModel.read_from(reader).num_pdfs
            self._gmm = gmm = AmDiagGmm.read_from(reader)
            if gmm.num_pdfs != self.num_outputs or gmm.dim != read_spec(path).pipeline.dim:
                raise reader.error(f"the GMM does not fit the transitions or {FRONT_END_FILE}")

    def scores(self, inputs: np.ndarray, softmax: bool = True) -> np.ndarray:
        return self._gmm.log_likelihoods(moments_of(inputs))

    def decodable(self, inputs: np.ndarray) -> Decodable:
        moments, gmm = moments_of(inputs), self._gmm

        def fit(pdfs: np.ndarray) -> Fit:
            best = gmm.best_gaussian_scores(moments[::FIT_STRIDE])
            return Fit.of(gmm.aligned_scores(moments, pdfs), best)

        return Decodable(len(moments), gmm.advancing(moments), fit)


def write_final_mdl(exp: Path, transitions: TransitionModel, gmm: AmDiagGmm) -> None:
    with writing_object(exp / "final.mdl") as writer:
        transitions.write_to(writer)
        gmm.write_to(writer)
