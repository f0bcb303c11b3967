"""Either kind of acoustic model, as alignment and decoding see it."""

from pathlib import Path
from typing import Protocol

import numpy as np

from asrtrain.base.outputs import fingerprint
from asrtrain.features.feature_set import FeatureSet

_NETWORK_FILE = "model.safetensors"


class AcousticModel(Protocol):
    @property
    def num_pdfs(self) -> int: ...

    def log_likelihoods(self, features: FeatureSet, key: str) -> np.ndarray:
        """[frames, pdfs] in natural logs, without priors and unscaled. Safe in threads."""
        ...


def is_network(exp: Path) -> bool:
    return (exp / _NETWORK_FILE).exists()


def load_acoustic_model(exp: Path, device: str = "cpu") -> AcousticModel:
    if is_network(exp):
        from asrtrain.nnet.scoring import NetworkScorer
        from asrtrain.training.hardware import choose_device

        return NetworkScorer(exp, choose_device(device))
    from asrtrain.gmm.model import GmmModel

    return GmmModel.load(exp)


def model_fingerprint(exp: Path) -> str:
    return fingerprint(exp / _NETWORK_FILE, exp / "final.mdl", exp / "tree")
