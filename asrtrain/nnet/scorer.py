"""A trained network as a model's scorer."""

from pathlib import Path

import numpy as np
import torch

from asrtrain.base.errors import UserError
from asrtrain.model.scorer import Scorer
from asrtrain.nnet.device import choose_device, torch_threads
from asrtrain.nnet.model import NetworkModel

# In training deviations. Normalised speech stays near 0, and raw filterbanks are past 3.
_RAW_OFFSET = 2.0


class NetworkScorer(Scorer):
    def __init__(self, path: Path, device: str) -> None:
        self._path, self._device = path, choose_device(device)
        self._network = NetworkModel.load(path)
        self.num_outputs, self.counts = self._network.spec.outputs, self._network.counts.numpy()
        self._network.to(self._device)

    def scores(self, inputs: np.ndarray, softmax: bool = True) -> np.ndarray:
        # One thread: jobs share the cores, and sums are the same for any number of jobs.
        with torch.inference_mode(), torch_threads(1):
            matrix = torch.tensor(inputs, dtype=torch.float32, device=self._device)
            logits = self._network(self._network.spec.splicing.whole(matrix))[0]
            rows = (logits.log_softmax(dim=1) if softmax else logits).cpu().numpy()
        if not np.isfinite(rows).all():
            raise UserError(f"the network in {self._path} gives NaN or infinity. Check the input.")
        return rows

    def looks_raw(self, features: np.ndarray) -> bool:
        transform = self._network.shift, self._network.scale
        shift, scale = (vector[: features.shape[1]].cpu().numpy() for vector in transform)
        return bool(np.abs((features.mean(axis=0) + shift) * scale).max() > _RAW_OFFSET)
