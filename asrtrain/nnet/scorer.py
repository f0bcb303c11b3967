"""A trained network as a model's scorer, on torch."""

from pathlib import Path

import numpy as np
import torch

from asrtrain.model.scorer import NeuralScorer
from asrtrain.nnet.device import choose_device, torch_threads
from asrtrain.nnet.model import NetworkModel


class NetworkScorer(NeuralScorer):
    def __init__(self, path: Path, device: str) -> None:
        self._path, self._device = path, choose_device(device)
        self._network = network = NetworkModel.load(path)
        self.num_outputs, self.counts = network.spec.outputs, network.counts.numpy()
        self._shift, self._scale = network.shift.numpy(), network.scale.numpy()
        network.to(self._device)

    def _run(self, inputs: np.ndarray, softmax: bool) -> np.ndarray:
        # One thread: jobs share the cores, and sums are the same for any number of jobs.
        with torch.inference_mode(), torch_threads(1):
            matrix = torch.tensor(inputs, dtype=torch.float32, device=self._device)
            logits = self._network(self._network.spec.splicing.whole(matrix))[0]
            return (logits.log_softmax(dim=1) if softmax else logits).cpu().numpy()
