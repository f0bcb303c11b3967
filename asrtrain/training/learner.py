"""The forward pass, backward pass and optimiser step, with mixed precision."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from asrtrain.base.errors import UserError
from asrtrain.training.hardware import choose_precision
from asrtrain.training.optimisers import (
    GradientTransforms,
    WeightAverage,
    build_optimiser,
    move_state,
    weights_of,
    zero_new_momentum,
)
from asrtrain.training.options import TrainingOptions
from asrtrain.training.ranks import SINGLE_PROCESS, Ranks
from asrtrain.training.task import Batch, LossStats, Objective, Task


class Stopwatch:
    """Adds the time since the last lap to a named total."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.restart()

    def restart(self) -> None:
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[name] = self.seconds.get(name, 0.0) + now - self._last
        self._last = now


def cpu_copy(state: Any) -> Any:
    """A deep copy of nested state, with its tensors on the CPU."""
    if isinstance(state, Tensor):
        return state.detach().to("cpu", copy=True)
    if isinstance(state, dict):
        return {key: cpu_copy(value) for key, value in state.items()}
    if isinstance(state, list):
        return [cpu_copy(value) for value in state]
    return state


class _ModelWithLoss(nn.Module):
    """A model with its objective, for DDP to wrap, so that the objective sees the bare model."""

    def __init__(self, model: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.model, self._objective = model, objective

    def forward(self, batch: Batch) -> LossStats:
        return self._objective(self.model, batch)


class Learner:
    """A model with its optimiser, loss scaler and weight average: all that a rollback restores."""

    def __init__(
        self,
        task: Task,
        options: TrainingOptions,
        device: torch.device,
        count_samples: Callable[[], int],
        ranks: Ranks = SINGLE_PROCESS,
    ) -> None:
        self.model = task.model.to(device)
        self._model_with_loss = ranks.wrap_ddp(_ModelWithLoss(self.model, task.objective))
        self._options = settings = options.optimiser_options
        self._parameters: list[Tensor] = [p for p in self.model.parameters() if p.requires_grad]
        self._optimiser = task.optimiser or build_optimiser(settings, self._parameters)
        move_state(self._optimiser)
        self._rates = [group["lr"] for group in self._optimiser.param_groups]
        decays_itself = task.optimiser is None and settings.optimiser == "adamw"
        decays = settings.weight_decay and not decays_itself
        self._decayed = [param.detach() for param in weights_of(self._parameters)] if decays else []
        self.transforms = GradientTransforms(settings, self._parameters, count_samples)
        self.average = WeightAverage(self.model, settings.average_decay)
        self.precision = choose_precision(options.hardware.precision, device)
        mixed = self.precision != torch.float32
        self._autocast = torch.autocast(device.type, self.precision) if mixed else nullcontext()
        self._scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)
        self._counts: list[Any] = []  # of the batches in the gradient so far
        self.stopwatch = Stopwatch()
        self.steps = 0
        self.model.zero_grad()

    def accumulate(self, batch: Batch) -> LossStats:
        """Run a batch forward and backward, and accumulate its gradient."""
        weight = self._options.adversarial_weight
        if not weight:
            stats = self._forward(batch)
            self._counts.append(_divisor(stats.count))
            self._backward(stats.loss / self._counts[0])
            return stats
        if not batch.inputs.is_floating_point():
            raise UserError("--adversarial-weight needs real-valued inputs. Set it to 0.")
        inputs = batch.inputs.detach().requires_grad_()
        stats = self._forward(batch._replace(inputs=inputs))
        self._counts.append(_divisor(stats.count))
        # The inputs need their gradient's sign even when the clean loss has no share.
        self._backward(stats.loss / self._counts[0] * max(1 - weight, 2**-20))
        assert inputs.grad is not None
        moved = inputs.detach() + self._options.adversarial_step * inputs.grad.sign()
        self._backward(self._forward(batch._replace(inputs=moved)).loss / self._counts[0] * weight)
        return stats

    def update(self, rate: float) -> None:
        """Take an optimiser step on the mean loss of the accumulated batches."""
        if len(self._counts) > 1:
            gradients = [param.grad for param in self._parameters if param.grad is not None]
            torch._foreach_mul_(gradients, self._counts[0] / sum(self._counts))
        self._counts.clear()
        if self.transforms.active:
            self._scaler.unscale_(self._optimiser)
            self.transforms.apply()
        if self._decayed:
            torch._foreach_mul_(self._decayed, 1 - rate * self._options.weight_decay)
        self._step(rate)
        self._scaler.update()
        for parameter in self._parameters:
            parameter.grad = None
        self.steps += 1
        self.average.update(self.steps)
        self.stopwatch.lap("update")

    def is_finite(self) -> bool:
        return all(bool(param.isfinite().all()) for param in self._parameters)

    def snapshot(self) -> dict[str, Any]:
        state = {
            "model": self.model.state_dict(),
            "optimiser": self._optimiser.state_dict()["state"],
            "average": self.average.values,
            "scaler": self._scaler.state_dict(),
            "steps": self.steps,
        }
        return cpu_copy(state)

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.model.load_state_dict(snapshot["model"])
        # The optimiser would go on to change the tensors that it is given. Its settings stay this
        # process's own, which may be on another kind of device.
        state = {**self._optimiser.state_dict(), "state": cpu_copy(snapshot["optimiser"])}
        self._optimiser.load_state_dict(state)
        self.average.load(snapshot["average"])
        if snapshot["scaler"]:
            self._scaler.load_state_dict(snapshot["scaler"])
        self.steps = snapshot["steps"]

    def _step(self, rate: float) -> None:
        """A given optimiser's groups keep the ratios of their rates, and get the rates back."""
        groups = list(zip(self._optimiser.param_groups, self._rates, strict=True))
        for group, own in groups:
            group["lr"] = rate * (own / max(self._rates))
        if self._scaler.is_enabled():
            zero_new_momentum(self._optimiser)
        self._scaler.step(self._optimiser)
        for group, own in groups:
            group["lr"] = own

    def _forward(self, batch: Batch) -> LossStats:
        # For each size that it meets in mixed precision, a CPU keeps megabytes of kernels.
        with nullcontext() if batch.remnant and batch.inputs.is_cpu else self._autocast:
            stats = self._model_with_loss(batch)
        self.stopwatch.lap("forward")
        return stats

    def _backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()
        self.stopwatch.lap("backward")


def _divisor(count: Tensor | float) -> Tensor | float:
    """A batch whose frames all have a weight of zero must not divide by it."""
    return torch.where(count > 0, count, 1) if isinstance(count, Tensor) else count or 1
