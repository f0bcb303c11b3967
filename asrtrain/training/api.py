"""`asrtrain.fit`: the training loop for a model, a loss and data of the caller's own."""

import logging
import os
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from asrtrain.base.conf_files import resolve
from asrtrain.base.errors import UserError
from asrtrain.base.logs import start_logging
from asrtrain.base.options import option, to_record, with_values
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.nnet.weight_files import write_weights
from asrtrain.training import run
from asrtrain.training.options import TrainingOptions
from asrtrain.training.passes import to_float64
from asrtrain.training.ranks import refuse_ranks
from asrtrain.training.signals import Interrupted
from asrtrain.training.sources import UserData
from asrtrain.training.status import TrainingResult
from asrtrain.training.task import Batch, LossStats, Objective, Task

MetricFn = Callable[[Any, Tensor], Any]
PathName = str | os.PathLike[str]

# Not every key of a parameter group: torch adds some as it grows, and a run must still resume.
_OPTIMISER_SETTINGS = (
    *("lr", "weight_decay", "momentum", "dampening", "nesterov", "betas", "eps", "amsgrad"),
    *("alpha", "centered", "rho", "lr_decay", "maximize"),
)
_PLAIN_TRAINING = {
    "schedule": "constant",
    "final_model": "last",
    "evaluate_train": True,
    "precision": "float32",
}


@dataclass(frozen=True)
class FitOptions:
    """Fitting."""

    batch_size: int = option(128, "samples in a batch, unless the data is in batches", at_least=1)
    training: TrainingOptions = with_values(TrainingOptions(), _PLAIN_TRAINING)


def fit(
    model: nn.Module,
    loss: MetricFn,
    optimiser: torch.optim.Optimizer | str,
    train: Any,
    valid: Any = None,
    *,
    monitors: Mapping[str, MetricFn] | None = None,
    exp: PathName | None = None,
    config: PathName | Sequence[PathName] = (),
    **options: Any,
) -> TrainingResult:
    """Train `model` in place, and return the history and the time taken.

    `loss` and each of the `monitors` map (outputs, targets) to the mean over a batch. `optimiser`
    is one of torch's or a name such as "adamw". `train` and `valid` are each a tuple of arrays
    (inputs, targets), a dataset or a data loader. With `exp`, the run is kept in that directory
    and the same call resumes it. `options` are `batch_size` and those of the training loop.
    """
    if not logging.getLogger("asrtrain").hasHandlers():
        start_logging("info", None)
    refuse_ranks("asrtrain.fit")
    if not any(param.requires_grad for param in model.parameters()):
        raise UserError("The model has no parameters to train.")
    given = None if isinstance(optimiser, str) else optimiser
    defaults = _defaults(given, held_out=valid is not None)
    confs = [config] if isinstance(config, str | os.PathLike) else config
    named = {} if given else {"optimiser": optimiser}
    settings = resolve(defaults, [Path(conf) for conf in confs], options | named)
    run.prepare(settings.training)
    task = _task(model, _objective(loss, monitors or {}), given, train, valid, settings)
    record = to_record(settings, result_only=True) | {"monitors": sorted(monitors or {})}
    if exp is None:
        return _train_unsaved(task, settings.training, record)
    result = run.train(task, settings.training, Path(exp), record)
    model.load_state_dict(safetensors.torch.load_file(Path(exp, MODEL_FILE)))
    return result


def _defaults(optimiser: torch.optim.Optimizer | None, held_out: bool) -> FitOptions:
    values: dict[str, Any] = {} if held_out else {"criterion": "train-loss"}
    if optimiser is not None:
        values["learning_rate"] = max(float(group["lr"]) for group in optimiser.param_groups)
    return with_values(FitOptions(), values)


def _objective(loss: MetricFn, monitors: Mapping[str, MetricFn]) -> Objective:
    if taken := {"loss", "count", "smoothed_loss"} & monitors.keys():
        raise UserError(f"A monitor cannot be called {taken.pop()!r}. Rename it.")

    def objective(model: nn.Module, batch: Batch) -> LossStats:
        outputs = model(batch.inputs)
        mean = loss(outputs, batch.targets)
        if not isinstance(mean, Tensor) or mean.numel() != 1:
            raise UserError("The loss must return a tensor of one number, the batch's mean.")
        with torch.no_grad():
            sums = {name: measure(outputs, batch.targets) for name, measure in monitors.items()}
        sums = {name: to_float64(value) * batch.size for name, value in sums.items()}
        return LossStats(mean.sum() * batch.size, batch.size, sums)

    return objective


def _task(
    model: nn.Module,
    objective: Objective,
    optimiser: torch.optim.Optimizer | None,
    train: Any,
    valid: Any,
    options: FitOptions,
) -> Task:
    def source(data: Any) -> UserData:
        dtype = next(model.parameters()).dtype
        return UserData(data, options.batch_size, options.training.seed, dtype)

    def export(directory: Path) -> None:
        write_weights(directory, model, "fitted model", 1, {})

    training, held_out = source(train), None if valid is None else source(valid)
    inputs = {
        "the model": repr([(name, *x.shape) for name, x in model.state_dict().items()]),
        "the optimiser": repr(optimiser and (type(optimiser).__name__, _settings(optimiser))),
        "the training data": training.fingerprint,
        "the held-out data": held_out.fingerprint if held_out else "",
    }
    return Task(
        model, objective, training, held_out, export, inputs, "samples", optimiser=optimiser
    )


def _settings(optimiser: torch.optim.Optimizer) -> list[dict[str, Any]]:
    groups = optimiser.param_groups
    return [{key: group[key] for key in _OPTIMISER_SETTINGS if key in group} for group in groups]


def _train_unsaved(task: Task, options: TrainingOptions, record: dict[str, Any]) -> TrainingResult:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return run.train(task, options, Path(scratch), record)
        except Interrupted as interruption:
            number = interruption.signal_number
    # There is nothing to resume, so the signal does what it would have done.
    signal.raise_signal(number)
    raise UserError("Training was interrupted. Give exp= to be able to resume it.")
