"""The LF-MMI objective, with its cross-entropy and output regularisers."""

from functools import partial
from typing import Any, NamedTuple
import os

import torch
from torch import Tensor, nn

from asrtrain.base.errors import UserError
from asrtrain.nnet.model import NetworkModel
from asrtrain.tasks.chain import kernels
from asrtrain.tasks.chain.batched import BatchedDenominator, numerator_log_probs, with_posteriors
from asrtrain.tasks.chain.denominator import Denominator
from asrtrain.tasks.chain.numerators import Numerators
from asrtrain.tasks.options import LfMmiOptions
from asrtrain.training.task import Batch, LossStats

# In the denominator no pdf scores further below the best, or its products would underflow.
_FLOOR = -40.0
BOOST = float(os.environ.get("BOOST", 0))


class ChainTargets(NamedTuple):
    numerators: Numerators
    lengths: Tensor  # of the windows, in frames


class ChainNetwork(nn.Module):
    """A network and, for training alone, a second output layer for the cross-entropy."""

    def __init__(self, network: NetworkModel, with_xent: bool) -> None:
        super().__init__()
        self.network, self.xent = network, None
        if with_xent and (layer := network.output_layer()) is not None:
            self.xent = nn.Linear(layer.in_features, layer.out_features)
            nn.init.zeros_(self.xent.weight)
        elif with_xent:
            raise UserError(
                f"{network.spec.network.network} does not end in an nn.Linear, beside which the "
                "cross-entropy could have its own. Add one, or set --xent-regularize=0."
            )

    def forward(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | None]:
        layer = self.network.output_layer()
        if not self.training or self.xent is None or layer is None:
            # Training saves the cost of masking: its padding is the utterance's own frames.
            return self.network(inputs, None if self.training else lengths), None
        hidden: list[Tensor] = []
        with layer.register_forward_pre_hook(lambda _, given: hidden.extend(given)):
            outputs = self.network(inputs)
        return outputs, self.xent(hidden[0]).reshape(outputs.shape)


class LfMmi:
    """Minus the MMI objective for each step. Held-out speech is scored without the regularisers."""

    def __init__(self, graph: Denominator, subsampling: int, options: LfMmiOptions) -> None:
        self._graph, self._subsampling, self._options = graph, subsampling, options
        self._batched: dict[tuple[torch.device, torch.dtype], BatchedDenominator] = {}

    def __call__(self, model: nn.Module, batch: Batch) -> LossStats:
        numerators, lengths = batch.targets
        outputs, xent_outputs = model(batch.inputs, lengths)
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        steps = -(-lengths // self._subsampling)
        # A constant in each step cancels between the numerator and the denominator.
        scores = outputs.detach() - outputs.detach().amax(2, keepdim=True)
        in_kernels = scores.is_cpu and scores.dtype == torch.float32
        passes = self.in_kernels if in_kernels else self.in_torch
        log_ratio, wanted, expected = passes(numerators, scores, steps)

        loss = _WithGradient.apply(outputs, -log_ratio, expected - wanted)
        if model.training and (weight := self._options.l2_regularize):
            loss = loss + weight / 2 * (outputs.square().sum(2) * wanted.sum(2)).sum()
        if xent_outputs is not None:
            xent = -(xent_outputs.log_softmax(2, outputs.dtype) * wanted).sum()
            loss = loss + self._options.xent_regularize * xent
        right = wanted.gather(2, expected.argmax(2, keepdim=True)).sum()
        return LossStats(loss, steps.sum(), {"error": steps.sum() - right})

    def in_kernels(
        self, numerators: Numerators, scores: Tensor, steps: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The summed objective, and the posteriors of the numerators and of the denominator."""
        scores, counts = scores.contiguous(), steps.numpy()
        above, wanted = kernels.numerator(numerators, scores.numpy(), counts)
        if BOOST: scores = scores - BOOST * torch.from_numpy(wanted)
        likelihoods, leak = scores.clamp(min=_FLOOR).exp_().numpy(), self._options.leaky_hmm
        below, expected = kernels.denominator(
            self._graph, likelihoods, counts, leak, torch.get_num_threads()
        )
        log_ratio = scores.new_tensor((above - below).sum())
        return log_ratio, torch.from_numpy(wanted), torch.from_numpy(expected)

    def in_torch(
        self, numerators: Numerators, scores: Tensor, steps: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `in_kernels`."""
        if (kind := (scores.device, scores.dtype)) not in self._batched:
            self._batched[kind] = BatchedDenominator(self._graph, *kind)
        above, wanted = with_posteriors(partial(numerator_log_probs, numerators, steps=steps), scores)
        denominator = partial(
            self._batched[kind].log_probs, steps=steps, leak=self._options.leaky_hmm
        )
        below, expected = with_posteriors(denominator, scores.clamp(min=_FLOOR))
        return (above - below).sum(), wanted, expected


class _WithGradient(torch.autograd.Function):
    """A value of the outputs, whose gradient is already known."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        context.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor, None, None]:
        return scale * context.saved_tensors[0], None, None
