"""What every kind of scorer offers, and the registry of kinds."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.outputs import MODEL_FILE
from asrtrain.decoder.aligner import Decodable
from asrtrain.features.pipeline import InputPipeline

FRONT_END_FILE = "front_end.json"

# By the file that marks a kind: the function that reads its `ScorerSpec`, and its `Scorer`.
# They are names, so that torch is imported only when a network has to run.
SCORERS = {
    MODEL_FILE: ("asrtrain.model.network_header:read_spec", "asrtrain.nnet.scorer:NetworkScorer"),
    FRONT_END_FILE: ("asrtrain.gmm.pipeline:read_spec", "asrtrain.gmm.model:GmmScorer"),
}


class ScorerSpec(NamedTuple):
    """What a scorer takes, and the input frames for each of its rows and each training label."""

    pipeline: InputPipeline
    subsampling: int = 1
    frames_per_label: float = 1.0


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
