"""Frame splicing (Kaldi's splice-feats), on the training device."""

from typing import NamedTuple

import torch
from torch import Tensor


class Splicing(NamedTuple):
    """Frames of left and right context. The last `extra` columns are streams, and not spliced."""

    left: int
    right: int
    extra: int

    def whole(self, matrix: Tensor) -> Tensor:
        """Splice one utterance, as a batch of one."""
        rows = torch.arange(len(matrix), device=matrix.device)
        return SplicedFrames(matrix, rows.new_tensor([len(matrix)]), self).take(rows[None], 0)


class SplicedFrames:
    """Utterances laid end to end. Frames are spliced as they are taken, so none is stored so.

    As in Kaldi, each utterance's first and last frames repeat outwards. Any frame and its
    neighbours then lie together in memory, and one copy takes them all.
    """

    def __init__(self, matrix: Tensor, lengths: Tensor, splicing: Splicing) -> None:
        self._margin = margin = splicing.left + splicing.right
        dim = matrix.shape[1] - splicing.extra
        features, self._streams = matrix[:, :dim], matrix[:, dim:]
        if margin:
            total, ends = len(matrix) + margin * len(lengths), lengths.cumsum(0)
            utt_of = torch.repeat_interleave(lengths + margin, output_size=total)
            rows = torch.arange(total, device=matrix.device) - utt_of * margin - splicing.left
            rows.clamp_((ends - lengths)[utt_of], ends[utt_of] - 1)
            features = features.index_select(0, rows).view(-1).unfold(0, (margin + 1) * dim, dim)
        self._overlapping = features

    def take(self, rows: Tensor, utterances: Tensor | int) -> Tensor:
        """The frames at `rows` [windows, frames], given the utterance [windows, 1] of each."""
        places = torch.add(rows, utterances, alpha=self._margin).view(-1)
        spliced = self._overlapping.index_select(0, places).view(*rows.shape, -1)
        if not self._streams.shape[1]:
            return spliced
        return torch.cat([spliced, self._streams[rows]], dim=2)
