"""Either kind of acoustic model, as alignment and decoding see it."""

from pathlib import Path
from typing import Protocol

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import MODEL_FILE, STATUS_FILE, fingerprint
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.streams import Stream, streams_in
from asrtrain.model.network_header import read_description
from asrtrain.model.options import check_device_name


class AcousticModel(Protocol):
    @property
    def num_pdfs(self) -> int: ...

    def log_likelihoods(self, features: FeatureSet, key: str) -> np.ndarray:
        """[frames, pdfs] in natural logs, without priors and unscaled. Safe in threads."""
        ...


def is_network(exp: Path) -> bool:
    return (exp / MODEL_FILE).exists()


def check_network_dir(exp: Path, init: Path | None = None) -> None:
    """Refuse to write a network where it would take the place of a GMM, or of its own start."""
    ours = (MODEL_FILE, STATUS_FILE, "checkpoints")
    if (exp / "final.mdl").exists() and not any((exp / name).exists() for name in ours):
        raise UserError(f"{exp} holds an HMM's final.mdl. Name another directory.")
    if init is not None and init.resolve().is_relative_to(exp.resolve()):
        raise UserError(f"{exp} holds the --init, which must stay. Name another directory.")


def load_acoustic_model(exp: Path, device: str = "cpu") -> AcousticModel:
    check_device_name(device)
    if is_network(exp):
        from asrtrain.nnet.device import choose_device
        from asrtrain.nnet.scorer import NetworkScorer

        return NetworkScorer(exp, choose_device(device))
    from asrtrain.gmm.model import GmmModel

    return GmmModel.load(exp)


def model_fingerprint(exp: Path) -> str:
    return fingerprint(exp / MODEL_FILE, exp / "final.mdl", exp / "tree")


def stream_fingerprints(exp: Path, data: Path) -> dict[str, str]:
    """Of the streams that a network finds in a data dir. Scoring reports any that are missing."""
    names = read_description(exp)["streams"] if is_network(exp) else ()
    return {
        f"the stream {name}": Stream(name, rspecifier).fingerprint
        for name, rspecifier in streams_in(data, names).items()
    }
