"""A few entries of a log softmax. With many outputs, the whole of it is a tenth of a step."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def log_softmax_at(logits: Tensor, indices: Tensor) -> Tensor:
    """`logits.log_softmax(-1).gather(-1, indices)`, in float32 at least."""
    return _LogSoftmaxAt.apply(logits.to(torch.promote_types(logits.dtype, torch.float32)), indices)


class _LogSoftmaxAt(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, indices: Tensor) -> Any:
        posteriors = logits.softmax(-1)
        context.save_for_backward(posteriors, indices)
        # By way of the largest posterior, since those that are asked for may underflow.
        below_best = logits.gather(-1, indices) - logits.amax(-1, keepdim=True)
        return below_best + posteriors.amax(-1, keepdim=True).log()

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Any:
        posteriors, indices = context.saved_tensors
        of_logits = posteriors * -gradient.sum(-1, keepdim=True)
        return of_logits.scatter_add_(-1, indices, gradient), None
