"""Cutting spliced minibatches out of a chunk, on the device that trains."""

from typing import NamedTuple

import torch
from torch import Tensor

from asrtrain.loading.chunks import Chunk
from asrtrain.loading.plans import Minibatch


class Splicer:
    """Gives each frame its neighbours' features by a gather, so no spliced copy is ever stored.

    The last `extra` columns are streams: they are taken from the frame itself alone.
    """

    def __init__(self, context: tuple[int, int], extra: int, device: torch.device) -> None:
        self._offsets = torch.arange(-context[0], context[1] + 1, device=device)
        self._extra = extra

    def gather(
        self, matrix: Tensor, rows: Tensor, first: Tensor | int, last: Tensor | int
    ) -> Tensor:
        """Splice `rows` [windows, frames]. As in Kaldi, rows `first` and `last` repeat outwards."""
        neighbours = (rows[..., None] + self._offsets).clamp_(first, last)  # type: ignore[arg-type]
        features = matrix[:, : matrix.shape[1] - self._extra]
        spliced = features.index_select(0, neighbours.view(-1)).view(*rows.shape, -1)
        if not self._extra:
            return spliced
        return torch.cat([spliced, matrix[:, -self._extra :][rows]], dim=2)

    def whole(self, matrix: Tensor) -> Tensor:
        """One utterance, as a batch of one."""
        rows = torch.arange(len(matrix), device=matrix.device)[None]
        return self.gather(matrix, rows, 0, len(matrix) - 1)


class Cut(NamedTuple):
    """A minibatch: inputs [windows, frames, columns], their rows in the chunk, and real lengths."""

    inputs: Tensor
    rows: Tensor
    lengths: Tensor


class DeviceChunk:
    """A chunk that has moved to the device, once."""

    def __init__(self, chunk: Chunk, splicer: Splicer, device: torch.device) -> None:
        starts, lengths, utterances = chunk.windows
        first, last = chunk.bounds[utterances], chunk.bounds[utterances + 1] - 1
        arrays = (chunk.inputs, starts[:, None], lengths, first[:, None, None], last[:, None, None])
        self._inputs, self._starts, self._lengths, self._first, self._last = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        self._splicer, self.device = splicer, device

    def cut(self, minibatch: Minibatch) -> Cut:
        """Windows are padded with what follows them in their utterance, then its last frame."""
        chosen = minibatch.windows
        rows, last = self._starts[chosen], self._last[chosen]
        if minibatch.padded_length > 1:
            steps = torch.arange(minibatch.padded_length, device=rows.device)
            rows = torch.minimum(rows + steps, last[:, 0])
        inputs = self._splicer.gather(self._inputs, rows, self._first[chosen], last)
        return Cut(inputs, rows, self._lengths[chosen])
