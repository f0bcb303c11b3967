"""From stored features to the few, nearly uncorrelated ones that diagonal Gaussians need."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.transforms import add_deltas, cepstra

FRONT_END_FILE = "front_end.json"
_VERSION = 1
_STATICS = 13


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """Removes the speaker's mean, projects each frame, and appends two orders of deltas."""

    kind: str
    projection: np.ndarray

    @classmethod
    def for_features(cls, features: FeatureSet, sample: Sequence[str]) -> "FrontEnd":
        """Cepstra, or for features of unknown kind the principal components of a sample."""
        identity, statics = np.eye(features.dim, dtype=np.float32), min(_STATICS, features.dim)
        if features.kind == "fbank":
            projection = cepstra(identity, statics)
        elif features.kind == "mfcc" or features.dim == statics:
            projection = identity[:, :statics]
        else:
            frames = (_centred(features, key).astype(np.float64) for key in sample)
            _, axes = np.linalg.eigh(sum(matrix.T @ matrix for matrix in frames))
            projection = axes[:, ::-1][:, :statics]
        return cls(features.kind, np.ascontiguousarray(projection, np.float32))

    @property
    def dim(self) -> int:
        return 3 * self.projection.shape[1]

    def __call__(self, features: FeatureSet, key: str) -> np.ndarray:
        kinds = {self.kind, features.kind} - {"unknown"}
        if features.dim != len(self.projection) or len(kinds) > 1:
            raise UserError(
                f"{features.directory} has {features.dim}-dimensional {features.kind} features, "
                f"and the GMM was trained on {len(self.projection)}-dimensional {self.kind} ones. "
                "Make the features with the conf of the training data."
            )
        return add_deltas(_centred(features, key) @ self.projection)

    @classmethod
    def read(cls, exp: Path) -> "FrontEnd":
        path = exp / FRONT_END_FILE
        if not path.exists():
            raise UserError(f"{exp} holds no model that asrtrain can run. {_cure(exp)}")
        stored = read_json(path, "GMM front end", _VERSION)
        try:
            return cls(stored["kind"], np.array(stored["projection"], np.float32, ndmin=2))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{path} is damaged. Restore it or train again.") from None

    def write(self, exp: Path) -> None:
        content = {"kind": self.kind, "projection": self.projection.tolist()}
        write_json(exp / FRONT_END_FILE, "GMM front end", _VERSION, content)


def _cure(exp: Path) -> str:
    if (exp / "final.nnet").exists():
        return "Convert Kaldi's network with import-nnet1 first."
    return (
        f"A GMM needs the {FRONT_END_FILE} of train-mono or train-tri, and a network the "
        "model.safetensors that its training leaves. For a model that Kaldi trained, give its "
        "scores to decode --log-likelihoods."
    )


def _centred(features: FeatureSet, key: str) -> np.ndarray:
    frames = features.read(key)
    return features.speaker_stats(key).apply(frames) if len(frames) else frames
