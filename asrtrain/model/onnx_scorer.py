"""An exported network as a model's scorer, on onnxruntime."""

from pathlib import Path

import numpy as np
import safetensors

from asrtrain.base.onnx_runtime import ONNX_FILE, open_session
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.model.scorer import NeuralScorer

INPUTS, LOGITS, LOG_POSTERIORS = "inputs", "logits", "log_posteriors"


class OnnxScorer(NeuralScorer):
    """On one thread: jobs share the cores, and sums are the same for any number of jobs."""

    def __init__(self, path: Path, device: str) -> None:
        self._path, self._session = path, open_session(path / ONNX_FILE)
        with safetensors.safe_open(path / MODEL_FILE, "np") as stored:
            counts, self._shift, self._scale = map(stored.get_tensor, ("counts", "shift", "scale"))
        self.counts, self.num_outputs = counts, len(counts)

    def _run(self, inputs: np.ndarray, softmax: bool) -> np.ndarray:
        given = {INPUTS: np.ascontiguousarray(inputs, np.float32)}
        return self._session.run([LOG_POSTERIORS if softmax else LOGITS], given)[0]
