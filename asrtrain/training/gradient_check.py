"""The gradient that autograd gives, against finite differences in double precision."""

import copy
import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.seeds import seeded
from asrtrain.training.task import Batch, Task

log = logging.getLogger(__name__)

_ENTRIES = 10
# The smaller step is for an entry where the larger one crosses a kink, such as a ReLU's.
_STEPS = (1e-5, 1e-7)
_TOLERANCE = 1e-2
_NEGLIGIBLE = 1e-7


class _StayDouble(TorchFunctionMode):
    """Turns an objective's casts to float32 into float64, as finite differences need."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (Tensor.double if func is Tensor.float else func)(*args, **(kwargs or {}))


def check_gradient(task: Task, batch: Batch, seed: int) -> None:
    """Try a few entries of each parameter on a copy of the model, with dropout off."""
    model = copy.deepcopy(task.model).double().eval()
    batch = Batch(_doubled(batch.inputs), _doubled(batch.targets), batch.size)

    def mean_loss() -> Tensor:
        torch.manual_seed(0)
        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        with _StayDouble(), torch.backends.cudnn.flags(enabled=False):
            stats = task.objective(model, batch)
        return stats.loss / stats.count

    mean_loss().backward()
    wrong, conclusive = [], 0
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        size = parameter.numel()
        for entry in seeded(seed, "gradient check", name).choice(size, min(size, _ENTRIES), False):
            index = torch.unravel_index(torch.tensor(entry), parameter.shape)
            analytic = float(gradient[index])
            numerical = _finite_difference(mean_loss, parameter.detach(), index, analytic)
            conclusive += max(abs(analytic), abs(numerical)) > _NEGLIGIBLE
            if not _agree(analytic, numerical):
                wrong.append(f"{name}[{entry}] is {analytic:.4g}, not {numerical:.4g}")
    if wrong:
        raise UserError(
            f"The gradient check failed: the gradient of {first_few(wrong, 3, '; ')}. "
            "Look for a detached tensor or a wrong backward function."
        )
    if not conclusive:
        raise UserError("The gradient check failed: the loss does not depend on the parameters.")
    log.info("The gradient check passed on %d entries that are not zero.", conclusive)


def _finite_difference(
    loss: Callable[[], Tensor], values: Tensor, index: Any, analytic: float
) -> float:
    middle = float(values[index])
    for step in _STEPS:
        ends = []
        for value in (middle + step, middle - step):
            values[index] = value
            with torch.no_grad():
                ends.append(float(loss()))
        values[index] = middle
        if _agree(analytic, slope := (ends[0] - ends[1]) / (2 * step)):
            break
    return slope


def _agree(one: float, other: float) -> bool:
    return abs(one - other) <= _TOLERANCE * max(abs(one), abs(other)) + _NEGLIGIBLE


def _doubled(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.double() if value.is_floating_point() else value
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(_doubled(item) for item in value)
    return value
