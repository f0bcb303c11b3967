"""A GMM-HMM's final.mdl, and its Gaussians as a model's scorer."""

from pathlib import Path

import numpy as np

from asrtrain.decoder.aligner import FIT_STRIDE, Decodable, Fit
from asrtrain.gmm.am_diag_gmm import AmDiagGmm, moments_of
from asrtrain.gmm.pipeline import read_spec
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.model.scorer import FRONT_END_FILE, Scorer
from asrtrain.tables.objects import reading_object, writing_object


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
