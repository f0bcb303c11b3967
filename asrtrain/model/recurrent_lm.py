"""A trained recurrent language model, run in numpy so that recognition needs no torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors.numpy import load_file
from scipy.special import expit, log_softmax

from asrtrain.base.outputs import MODEL_FILE
from asrtrain.model.network_header import read_description

KIND, VERSION = "recurrent language model", 1
BOUNDARY_ID, UNKNOWN_ID = 0, 1
BATCH_LOGITS = 1 << 22


class RecurrentLm(Protocol):
    @property
    def words(self) -> list[str]: ...

    def token_log_probs(self, tokens: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Of all but the first of each row's tokens, which end in -1s. `mask` joins the logits."""


class NumpyLstm:
    def __init__(self, directory: Path) -> None:
        stored = read_description(directory, KIND, VERSION)
        self.words, self._layers = stored["words"], stored["layers"]
        self._tensors = load_file(directory / MODEL_FILE)

    def token_log_probs(self, tokens: np.ndarray, mask: np.ndarray) -> np.ndarray:
        embedding, bias = self._tensors["embedding.weight"], self._tensors["bias"] + mask
        states, following = embedding[tokens[:, :-1]], tokens[:, 1:]
        for layer in range(self._layers):
            states = np.stack(list(self._steps(layer, states)), axis=1)
        states, words = states[following >= 0], following[following >= 0, None]
        size = max(1, BATCH_LOGITS // len(mask))
        batches = (slice(first, first + size) for first in range(0, len(words), size))
        scores = [
            np.take_along_axis(log_softmax(states[rows] @ embedding.T + bias, 1), words[rows], 1)
            for rows in batches
        ]
        return np.concatenate(scores)[:, 0]

    def _steps(self, layer: int, inputs: np.ndarray) -> Iterator[np.ndarray]:
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        forward, recurrent, *biases = (self._tensors[f"lstm.{name}_l{layer}"] for name in names)
        hidden = cell = np.zeros_like(inputs[:, 0])
        for given in inputs.swapaxes(0, 1):
            gates = given @ forward.T + hidden @ recurrent.T + sum(biases)
            admit, keep, new, show = np.split(gates, 4, axis=1)
            cell = expit(keep) * cell + expit(admit) * np.tanh(new)
            yield (hidden := expit(show) * np.tanh(cell))
