"""torch's optimisers under the project's names, with penalties, clipping and weight averaging."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn, optim

from asrtrain.training.options import OptimiserOptions


def build_optimiser(options: OptimiserOptions, parameters: list[Tensor]) -> optim.Optimizer:
    """An optimiser at a rate of 1, which the schedule's rate multiplies."""
    momentum, square_decay = options.momentum, options.square_decay
    on_cpu = parameters[0].is_cpu
    settings: dict[str, Any] = {"lr": 1.0}
    if options.epsilon is not None:
        settings["eps"] = options.epsilon
    match options.optimiser:
        case "adamw":
            betas = _or_default(momentum, 0.9), _or_default(square_decay, 0.999)
            groups: list[dict[str, Any]] = [
                {"params": weights_of(parameters), "weight_decay": options.weight_decay},
                {"params": [param for param in parameters if param.ndim < 2], "weight_decay": 0.0},
            ]
            return optim.AdamW(groups, betas=betas, fused=True, **settings)
        case "sgd":
            return optim.SGD(parameters, momentum=momentum or 0, fused=bool(momentum) or None, lr=1)
        case "rmsprop":
            alpha = _or_default(square_decay, 0.99)
            return optim.RMSprop(parameters, alpha=alpha, momentum=momentum or 0, **settings)
        case "adagrad":
            return optim.Adagrad(parameters, fused=on_cpu or None, **settings)
        case "adadelta":
            return optim.Adadelta(parameters, rho=_or_default(square_decay, 0.9), **settings)


def zero_new_momentum(optimiser: optim.Optimizer) -> None:
    """Fused SGD leaves its momentum uninitialised if the loss scaler skips the first step."""
    for group in optimiser.param_groups if isinstance(optimiser, optim.SGD) else ():
        for param in group["params"] if group["fused"] and group["momentum"] else ():
            if optimiser.state[param].get("momentum_buffer") is None:
                optimiser.state[param]["momentum_buffer"] = torch.zeros_like(param)


def move_state(optimiser: optim.Optimizer) -> None:
    """Put an optimiser's state where its parameters now are, as loading it does."""
    if optimiser.state:
        optimiser.load_state_dict(optimiser.state_dict())


def weights_of(parameters: list[Tensor]) -> list[Tensor]:
    """The parameters that decay: not biases, nor the scales of normalisation layers."""
    return [param for param in parameters if param.ndim >= 2]


def _or_default(value: float | None, default: float) -> float:
    return default if value is None else value


class GradientTransforms:
    """The penalties on the parameters, and then clipping."""

    def __init__(
        self, options: OptimiserOptions, parameters: list[Tensor], count_samples: Callable[[], int]
    ) -> None:
        self._options = options
        self._parameters = parameters
        divisor = 1
        if options.penalty_divisor == "parameters":
            divisor = sum(param.numel() for param in parameters)
        elif options.penalty_divisor == "samples":
            divisor = count_samples()
        self._l1, self._l2 = options.l1_penalty / divisor, options.l2_penalty / divisor
        self.active = any([self._l1, self._l2, options.clip_norm, options.clip_value])

    @torch.no_grad()
    def penalty(self) -> float:
        if not (self._l1 or self._l2):
            return 0.0
        return sum(
            float(self._l1 * param.abs().sum() + self._l2 / 2 * param.square().sum())
            for param in self._parameters
        )

    @torch.no_grad()
    def apply(self) -> None:
        used = [param for param in self._parameters if param.grad is not None]
        gradients = [param.grad for param in used if param.grad is not None]
        if self._l1:
            torch._foreach_add_(gradients, torch._foreach_sign(used), alpha=self._l1)
        if self._l2:
            torch._foreach_add_(gradients, used, alpha=self._l2)
        if self._options.clip_value is not None:
            torch.nn.utils.clip_grad_value_(used, self._options.clip_value, foreach=True)
        if self._options.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(used, self._options.clip_norm, foreach=True)


class WeightAverage:
    """The exponential moving average (EMA) of a model. With no decay, it does nothing."""

    def __init__(self, model: nn.Module, decay: float | None) -> None:
        self._decay = decay or 0.0
        tensors = [*model.parameters(), *model.buffers()] if decay else []
        # A constant such as the log prior of an unseen class would average to NaN.
        self._live = [x.detach() for x in tensors if x.is_floating_point() and x.isfinite().all()]
        self.values = [tensor.clone() for tensor in self._live]

    def update(self, steps: int) -> None:
        if self.values:
            # A shorter memory at first, so that the random starting weights are soon forgotten.
            decay = min(self._decay, steps / (steps + 9))
            torch._foreach_lerp_(self.values, self._live, 1 - decay)

    def load(self, values: list[Tensor]) -> None:
        _copy(self.values, values)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Swap the averaged weights into the model within the block."""
        trained = [tensor.clone() for tensor in self._live]
        _copy(self._live, self.values)
        try:
            yield
        finally:
            _copy(self._live, trained)


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
