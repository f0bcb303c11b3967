"""Frame-level cross-entropy, and the batches that it takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.loading.chunks import Chunk
from asrtrain.nnet.device_chunks import DeviceChunk
from asrtrain.tasks.speech import ChunkBatches
from asrtrain.training.task import Batch, LossStats


class FrameTargets(NamedTuple):
    """A minibatch's pdf ids and weights, [windows, frames, pdfs a frame]. Padding has no weight."""

    pdfs: Tensor
    weights: Tensor
    lengths: Tensor


class FrameBatches(ChunkBatches):
    def _cut(self, chunk: Chunk, on_device: DeviceChunk) -> Iterator[Batch]:
        all_pdfs, all_weights = on_device.targets
        all_pdfs = all_pdfs.long()
        # For windows of one frame, these are all the targets, and already in their order.
        first_pdfs, first_weights = all_pdfs[on_device.starts], all_weights[on_device.starts]
        for minibatch in chunk.minibatches:
            inputs, rows, lengths = on_device.cut(minibatch)
            if minibatch.padded_length == 1:
                pdfs, weights = first_pdfs[minibatch.windows], first_weights[minibatch.windows]
            else:
                steps = torch.arange(minibatch.padded_length, device=rows.device)
                pdfs = all_pdfs[rows]
                weights = all_weights[rows] * (steps < lengths[:, None])[..., None]
            yield Batch(inputs, FrameTargets(pdfs, weights, lengths), minibatch.frames)


@dataclass(frozen=True)
class CrossEntropy:
    """Frame cross-entropy, as nnet1's `Xent` reports it: less the entropy of `soft` targets."""

    subsampling: int
    soft: bool
    label_smoothing: float = 0.0

    def __call__(self, model: nn.Module, batch: Batch) -> LossStats:
        pdfs, weights, lengths = batch.targets
        # Training saves the cost of masking: its padding is the utterance's own frames.
        logits = model(batch.inputs, None if model.training else lengths)
        log_posteriors = logits.log_softmax(2, torch.promote_types(logits.dtype, torch.float32))
        step_weights = self._by_step(weights)
        loss = -(log_posteriors.gather(2, self._by_step(pdfs)) * step_weights).sum()
        if model.training and self.label_smoothing:
            uniform = -(log_posteriors.mean(2) * step_weights.sum(2)).sum()
            loss = torch.lerp(loss, uniform, self.label_smoothing)

        frame_weights = weights
        if self.soft:
            frame_weights = weights.sum(2, keepdim=True)
            loss = loss + torch.xlogy(weights, weights / frame_weights.clamp(min=1e-30)).sum()
            pdfs = pdfs.gather(2, weights.argmax(2, keepdim=True))
        wrong = logits.detach().max(2, keepdim=True).indices != self._by_step(pdfs)
        return LossStats(
            loss, weights.sum(), {"error": (wrong * self._by_step(frame_weights)).sum()}
        )

    def _by_step(self, targets: Tensor) -> Tensor:
        """Side by side, the targets of the frames that share one output of the network."""
        if self.subsampling == 1:
            return targets
        padded = F.pad(targets, (0, 0, 0, -targets.shape[1] % self.subsampling))
        return padded.unflatten(1, (-1, self.subsampling)).flatten(2)
