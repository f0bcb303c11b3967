"""Splicing frames, on the device that trains."""

import torch
from torch import Tensor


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
