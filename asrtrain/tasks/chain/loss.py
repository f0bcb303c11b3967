"""The LF-MMI objective, with its cross-entropy and output regularisers."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from asrtrain.tasks.chain import kernels
from asrtrain.tasks.chain.batched import BatchedDenominator, numerator_log_probs, with_posteriors
from asrtrain.tasks.chain.denominator import Denominator
from asrtrain.tasks.chain.numerators import Numerators
from asrtrain.tasks.options import LfMmiOptions
from asrtrain.training.task import Batch, LossStats

# In the denominator no pdf scores further below the best, or its products would underflow.
_FLOOR = -40.0


class ChainTargets(NamedTuple):
    numerators: Numerators
    lengths: Tensor  # of the windows, in frames


class LfMmi:
    """Minus the MMI objective for each step. Held-out speech has no boost or regulariser."""

    def __init__(self, graph: Denominator, subsampling: int, options: LfMmiOptions) -> None:
        self._graph, self._subsampling, self._options = graph, subsampling, options
        self._leak = options.leaky_hmm_coefficient
        self._batched: dict[tuple[torch.device, torch.dtype], BatchedDenominator] = {}

    def __call__(self, model: nn.Module, batch: Batch) -> LossStats:
        numerators, lengths = batch.targets
        outputs, xent_outputs = model(batch.inputs, lengths)
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        steps = -(-lengths // self._subsampling)
        # A constant in each step cancels between the numerator and the denominator.
        scores = outputs.detach() - outputs.detach().amax(2, keepdim=True)
        boost = self._options.boost if model.training else 0.0
        in_kernels = scores.is_cpu and scores.dtype == torch.float32
        passes = self.in_kernels if in_kernels else self.in_torch
        log_ratio, wanted, expected = passes(numerators, scores, steps, boost)

        loss = _WithGradient.apply(outputs, boost * steps.sum() - log_ratio, expected - wanted)
        if model.training and (weight := self._options.l2_regularize):
            loss = loss + weight / 2 * (outputs.square().sum(2) * wanted.sum(2)).sum()
        if xent_outputs is not None:
            xent = -(xent_outputs.log_softmax(2, outputs.dtype) * wanted).sum()
            loss = loss + self._options.xent_regularize * xent
        right = wanted.gather(2, expected.argmax(2, keepdim=True)).sum()
        return LossStats(loss, steps.sum(), {"error": steps.sum() - right})

    def in_kernels(
        self, numerators: Numerators, scores: Tensor, steps: Tensor, boost: float = 0.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The summed objective, and the posteriors of the numerators and of the denominator."""
        scores, counts = scores.contiguous(), steps.numpy()
        above, wanted = kernels.numerator(numerators, scores.numpy(), counts)
        likelihoods = _boosted(scores, torch.from_numpy(wanted), boost).exp_().numpy()
        below, expected = kernels.denominator(
            self._graph, likelihoods, counts, self._leak, torch.get_num_threads()
        )
        log_ratio = scores.new_tensor((above - below).sum())
        return log_ratio, torch.from_numpy(wanted), torch.from_numpy(expected)

    def in_torch(
        self, numerators: Numerators, scores: Tensor, steps: Tensor, boost: float = 0.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `in_kernels`."""
        if (kind := (scores.device, scores.dtype)) not in self._batched:
            self._batched[kind] = BatchedDenominator(self._graph, *kind)
        above, wanted = with_posteriors(
            partial(numerator_log_probs, numerators, steps=steps), scores
        )
        denominator = partial(self._batched[kind].log_probs, steps=steps, leak=self._leak)
        below, expected = with_posteriors(denominator, _boosted(scores, wanted, boost))
        return (above - below).sum(), wanted, expected


def _boosted(scores: Tensor, wanted: Tensor, boost: float) -> Tensor:
    """Boosted MMI: the less a path has in common with the numerator, the more it counts."""
    return scores.sub(wanted, alpha=boost).clamp_(min=_FLOOR)


class _WithGradient(torch.autograd.Function):
    """A value of the outputs, whose gradient is already known."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        context.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor, None, None]:
        return scale * context.saved_tensors[0], None, None
