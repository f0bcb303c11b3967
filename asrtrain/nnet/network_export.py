"""A trained network as ONNX: from unspliced inputs to logits and log posteriors."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from asrtrain.model.onnx_scorer import INPUTS, LOG_POSTERIORS, LOGITS
from asrtrain.nnet.device import torch_threads
from asrtrain.nnet.model import NetworkModel
from asrtrain.nnet.scorer import NetworkScorer
from asrtrain.nnet.tracing import check_agreement, traced

_TOLERANCE = 1e-4


def network_as_onnx(directory: Path) -> bytes:
    """Raises NotExportable."""
    network, scorer = NetworkModel.load(directory), NetworkScorer(directory, "cpu")
    stride, dim = network.spec.network.frames_per_step, network.spec.pipeline.dim
    mean, deviation = -network.shift[:dim].numpy(), 1 / network.scale[:dim].numpy()
    random = np.random.default_rng(0)

    def example(frames: int) -> np.ndarray:
        return mean + deviation * random.standard_normal((frames, dim), np.float32)

    # A length that needs padding, so that the trace has that step.
    first = torch.from_numpy(example(16 * stride + 1))
    source = getattr(network.network, "source", None)
    with torch_threads(1):
        content = traced(_Utterance(network), first, (INPUTS, LOGITS, LOG_POSTERIORS), source)
    lengths = [1, *range(8 * stride, 9 * stride), 301]
    check_agreement(content, lambda x: scorer.scores(x, False), map(example, lengths), _TOLERANCE)
    return content


class _Utterance(nn.Module):
    def __init__(self, model: NetworkModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        left, right = self.model.spec.network.context
        if left or right:
            frames = torch.arange(inputs.shape[0])
            rows = (frames[:, None] + torch.arange(-left, right + 1)).clamp(min=0)
            inputs = inputs[torch.minimum(rows, frames[-1])].flatten(1)
        logits = self.model(inputs[None])[0]
        return logits, logits.log_softmax(dim=1)
