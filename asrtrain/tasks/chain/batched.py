"""Forward-backward in batched torch, for a GPU and for any precision.

Only the forward pass is written out. The posteriors are the gradient of its log probability.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from asrtrain.tasks.chain.denominator import STAY, Denominator
from asrtrain.tasks.chain.numerators import IMPOSSIBLE, Numerators


def with_posteriors(log_probs: Callable[[Tensor], Tensor], scores: Tensor) -> tuple[Tensor, Tensor]:
    with torch.enable_grad(), torch.autocast(scores.device.type, enabled=False):
        totals = log_probs(scores := scores.detach().requires_grad_())
        return totals.detach(), torch.autograd.grad(totals.sum(), scores)[0]


class BatchedDenominator:
    """The graph on a device."""

    def __init__(self, graph: Denominator, device: torch.device, dtype: torch.dtype) -> None:
        pdfs = np.stack([graph.entry_pdfs, graph.loop_pdfs]).astype(np.int64)
        self._pdfs = torch.from_numpy(pdfs).to(device)
        self._initial, self._loop_probs = (
            torch.from_numpy(vector).to(device, dtype)[:, None]
            for vector in (graph.initial, graph.loop_probs)
        )
        arcs = torch.from_numpy(np.stack([graph.incoming.rows(), graph.incoming.columns]))
        shape, values = (len(graph.initial),) * 2, torch.from_numpy(graph.incoming.values)
        matrix = torch.sparse_coo_tensor(arcs, values, shape, check_invariants=True)
        self._incoming = matrix.coalesce().to(device, dtype)

    def log_probs(self, scores: Tensor, steps: Tensor, leak: float) -> Tensor:
        """For scores [windows, steps, pdfs] whose exponentials do not overflow."""
        alpha, totals = self._initial.expand(-1, len(scores)), []
        for emitted in scores.exp().permute(1, 2, 0):
            entry, loop = emitted[self._pdfs]
            reached = entry * torch.sparse.mm(self._incoming, alpha)
            reached = reached + loop * self._loop_probs * alpha
            totals.append(reached.sum(0))
            alpha = (reached / totals[-1] + leak * self._initial) / (1 + leak)
        is_real = torch.arange(len(totals), device=scores.device)[:, None] < steps
        leaked = (steps + 1).to(scores.dtype) * math.log1p(leak)
        return (torch.stack(totals).log() * is_real).sum(0) + leaked


def numerator_log_probs(chains: Numerators, scores: Tensor, steps: Tensor) -> Tensor:
    entry_pdfs, loop_pdfs, earliest, end, *log_probs = (
        torch.from_numpy(field).to(scores.device) for field in chains
    )
    moving_on, enters, stays = (field.to(scores.dtype) for field in log_probs)
    entry, loop = (
        scores.gather(2, pdfs[:, None].expand(-1, scores.shape[1], -1)).unbind(1)
        for pdfs in (entry_pdfs, loop_pdfs)
    )
    alphas = []
    for t in range(scores.shape[1]):
        alpha = torch.logaddexp(enters + entry[t], stays + loop[t])
        alphas.append(alpha := torch.where((earliest <= t) & (t < end), alpha, IMPOSSIBLE))
        enters = F.pad(alpha[:, :-1], (1, 0), value=IMPOSSIBLE) + moving_on
        stays = alpha + math.log(STAY)
    return torch.stack(alphas)[steps - 1, torch.arange(len(steps))].logsumexp(1)
