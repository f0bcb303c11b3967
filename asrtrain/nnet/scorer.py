"""A trained network as an acoustic model: features in, scaled likelihoods out."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from asrtrain.base.errors import UserError
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.streams import Streams, streams_in
from asrtrain.loading import front_end
from asrtrain.model.priors import log_priors
from asrtrain.nnet.model import NetworkModel, NetworkSpec


class NetworkScorer:
    """Gives one row for each input frame. Safe to call from several threads."""

    def __init__(
        self, exp: Path, device: torch.device, stream_rspecifiers: Mapping[str, str] | None = None
    ) -> None:
        self.exp = exp
        self.model = NetworkModel.load(exp)
        self.spec = self.model.spec
        self.num_pdfs = self.spec.outputs
        self.counts = self.model.counts.numpy()
        self._log_priors = log_priors(self.counts)
        self._device = device
        self._rspecifiers = stream_rspecifiers or {}
        self._streams: dict[Path | None, Streams] = {}
        self._opening = threading.Lock()
        self.model.to(device)

    def log_likelihoods(self, features: FeatureSet, key: str) -> np.ndarray:
        return self.outputs(self.inputs(features, key), key) - self._log_priors

    def inputs(self, features: FeatureSet, key: str) -> np.ndarray:
        """An utterance of a data dir, prepared as in training."""
        self.check_dim(features.dim, str(features.directory))
        stats = front_end.speaker_stats(features, key, self.spec.front_end)
        matrix = front_end.normalise(features.read(key), self.spec.front_end, stats)
        matrix = front_end.with_deltas(matrix, self.spec.front_end)
        return self.streams(features.directory).append_to(matrix, key, features.speaker_of(key))

    def check_dim(self, dim: int, place: str) -> None:
        if dim != self.spec.feature_dim:
            raise UserError(
                f"{place} has features of {dim} dimensions, but the network in {self.exp} takes "
                f"{self.spec.feature_dim}. Make them with the options that its training data had."
            )

    def streams(self, data: Path | None) -> Streams:
        with self._opening:
            if data not in self._streams:
                self._streams[data] = _open_streams(self.spec, self.exp, self._rspecifiers, data)
            return self._streams[data]

    def outputs(self, inputs: np.ndarray, key: str, softmax: bool = True) -> np.ndarray:
        """Log posteriors, or logits, of inputs that are prepared but not yet spliced."""
        if not len(inputs):
            return np.zeros((0, self.num_pdfs), np.float32)
        with torch.inference_mode(), _one_thread():
            matrix = torch.tensor(inputs, dtype=torch.float32, device=self._device)
            logits = self.model(self.spec.splicing.whole(matrix))[0]
            steps = (logits.log_softmax(dim=1) if softmax else logits).cpu().numpy()
        if not np.isfinite(steps).all():
            raise UserError(
                f"The network in {self.exp} gives NaN or infinity for {key}. Check those features."
            )
        return steps.repeat(self.spec.network.frames_per_step, axis=0)[: len(inputs)]


def _open_streams(
    spec: NetworkSpec, exp: Path, rspecifiers: Mapping[str, str], data: Path | None
) -> Streams:
    """The model's streams. One that is not given is looked for in the data dir, as NAME.scp."""
    in_data = {} if data is None else streams_in(data, spec.streams)
    available = {**in_data, **rspecifiers}
    for name in spec.streams:
        if name not in available:
            raise UserError(
                f"The network in {exp} needs the stream {name}. Put {name}.scp in the data dir, "
                f"or give --stream {name}=RSPECIFIER to forward or evaluate."
            )
    streams = Streams({name: available[name] for name in spec.streams} | dict(rspecifiers))
    if streams.dims != spec.streams:
        raise UserError(
            f"The network in {exp} takes the streams and dimensions {spec.streams}, "
            f"not {streams.dims}. Give those that it was trained with."
        )
    return streams


@contextmanager
def _one_thread() -> Iterator[None]:
    """Jobs share the cores between them, and sums come out the same for any number of jobs."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
