"""What every kind of scorer offers, the registry of kinds, and the priors of their outputs."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.onnx_runtime import ONNX_FILE
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.decoder.aligner import Decodable
from asrtrain.features.pipeline import InputPipeline
from asrtrain.tables.objects import reading_object

FRONT_END_FILE = "front_end.json"

# By the file that marks a kind: the function that reads its `ScorerSpec`, and its `Scorer`.
# The first that a directory holds decides. They are names, so that each is imported only to run.
SCORERS = {
    ONNX_FILE: ("asrtrain.model.network_header:read_spec", "asrtrain.model.onnx_scorer:OnnxScorer"),
    MODEL_FILE: ("asrtrain.model.network_header:read_spec", "asrtrain.nnet.scorer:NetworkScorer"),
    FRONT_END_FILE: ("asrtrain.gmm.model:read_spec", "asrtrain.gmm.model:GmmScorer"),
}

# Kaldi's value for a pdf that is ruled out: huge, yet its square still fits a float32.
_RULED_OUT = np.sqrt(np.finfo(np.float32).max)
# In training deviations. Normalised speech stays near 0, and raw filterbanks are past 3.
_RAW_OFFSET = 2.0


class ScorerSpec(NamedTuple):
    """What a scorer takes, and the input frames for each of its rows and each training label."""

    pipeline: InputPipeline
    subsampling: int = 1
    frames_per_label: float = 1.0
    # How many inputs before and after a row's own decide it. None if it needs whole phrases.
    context: tuple[int, int] | None = None


class Scorer(ABC):
    """From inputs to a row of scores for each output frame. Threads may share one."""

    num_outputs: int
    counts: np.ndarray | None = None  # give the priors, if the scores are posteriors

    @abstractmethod
    def __init__(self, path: Path, device: str) -> None: ...

    @abstractmethod
    def scores(self, inputs: np.ndarray, softmax: bool = True) -> np.ndarray:
        """A network's log posteriors, or its logits. A GMM's log-likelihoods."""

    def decodable(self, inputs: np.ndarray) -> Decodable | None:
        """For a scorer that can skip the outputs that a search does not reach."""
        return None

    def looks_raw(self, features: np.ndarray) -> bool:
        """Whether features seem not to have been through CMVN."""
        return True


class NeuralScorer(Scorer):
    """A network, whatever runs it."""

    _path: Path
    _shift: np.ndarray  # and then the scale: the transform that standardises its inputs
    _scale: np.ndarray

    @abstractmethod
    def _run(self, inputs: np.ndarray, softmax: bool) -> np.ndarray: ...

    def scores(self, inputs: np.ndarray, softmax: bool = True) -> np.ndarray:
        if not np.isfinite(rows := self._run(inputs, softmax)).all():
            raise UserError(f"the network in {self._path} gives NaN or infinity. Check the input.")
        return rows

    def looks_raw(self, features: np.ndarray) -> bool:
        shift, scale = (vector[: features.shape[1]] for vector in (self._shift, self._scale))
        return bool(np.abs((features.mean(axis=0) + shift) * scale).max() > _RAW_OFFSET)


def log_priors(counts: np.ndarray, floor: float = 1e-10) -> np.ndarray:
    """As in nnet-forward, a pdf whose prior is below `floor` is ruled out.

    A pdf that training never saw gets the commonest one's prior. Dividing by a tiny prior would
    favour it, and ruling it out would leave words that need it impossible to align.
    """
    priors = np.where(counts > 0, counts, counts.max()) / counts.sum(dtype=np.float64)
    return np.where(priors < floor, _RULED_OUT, np.log(priors)).astype(np.float32)


def read_counts(path: Path, num_pdfs: int) -> np.ndarray:
    """A file such as Kaldi's ali_train_pdf.counts."""
    with reading_object(path) as reader:
        counts = reader.vector()
    if (
        len(counts) != num_pdfs
        or not (np.isfinite(counts) & (counts >= 0)).all()
        or not any(counts)
    ):
        raise UserError(
            f"{path} must hold a frame count for each of the network's {num_pdfs} pdfs, and it has "
            f"{len(counts)} numbers. Make it with analyze-counts --counts-dim={num_pdfs}."
        )
    return counts
