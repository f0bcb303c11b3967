"""A trained GMM-HMM, as it lies in an exp dir."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrtrain.decoder.aligner import Aligner
from asrtrain.features.feature_set import FeatureSet
from asrtrain.gmm.alignment_jobs import FIT_STRIDE, Fit
from asrtrain.gmm.am_diag_gmm import AmDiagGmm, moments_of
from asrtrain.gmm.front_end import FRONT_END_FILE, FrontEnd
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.tables.objects import reading_object, writing_object


@dataclass(frozen=True)
class GmmModel:
    front_end: FrontEnd
    transitions: TransitionModel
    mixtures: AmDiagGmm

    @classmethod
    def load(cls, exp: Path) -> "GmmModel":
        front_end = FrontEnd.read(exp)
        with reading_object(exp / "final.mdl") as reader:
            transitions = TransitionModel.read_from(reader)
            mixtures = AmDiagGmm.read_from(reader)
            if mixtures.num_pdfs != transitions.num_pdfs or mixtures.dim != front_end.dim:
                raise reader.error(f"the GMM does not fit the transitions or {FRONT_END_FILE}")
        return cls(front_end, transitions, mixtures)

    def write(self, exp: Path) -> None:
        self.front_end.write(exp)
        with writing_object(exp / "final.mdl") as writer:
            self.transitions.write_to(writer)
            self.mixtures.write_to(writer)

    @property
    def num_pdfs(self) -> int:
        return self.mixtures.num_pdfs

    def moments(self, features: FeatureSet, key: str) -> np.ndarray:
        return moments_of(self.front_end(features, key))

    def log_likelihoods(self, features: FeatureSet, key: str) -> np.ndarray:
        """Frames x pdfs."""
        return self.mixtures.log_likelihoods(self.moments(features, key))

    def align(
        self, aligner: Aligner, word_ids: Sequence[int], features: FeatureSet, key: str
    ) -> tuple[np.ndarray, Fit]:
        """As `align_scores`, but without scoring the pdfs that the search does not reach."""
        moments, mixtures = self.moments(features, key), self.mixtures
        graph = aligner.compiler.compile(word_ids)
        ids = aligner.search(graph, mixtures.scorer(moments), len(moments)).transition_ids
        aligned = mixtures.aligned_scores(moments, aligner.transitions.pdf_of[ids])
        return ids, Fit.of(aligned, mixtures.best_gaussian_scores(moments[::FIT_STRIDE]))
