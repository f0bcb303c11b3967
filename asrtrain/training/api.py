"""`asrtrain.fit`: the training loop for a model, a loss and data of the caller's own."""

import hashlib
import logging
import math
import os
import signal
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset, default_collate

from asrtrain.base.conf_files import resolve
from asrtrain.base.errors import UserError
from asrtrain.base.logs import start_logging
from asrtrain.base.options import option, to_record, with_values
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.base.seeds import seeded
from asrtrain.nnet.weight_files import write_weights
from asrtrain.training import run
from asrtrain.training.optimisers import move_state
from asrtrain.training.options import TrainingOptions
from asrtrain.training.passes import to_float64
from asrtrain.training.ranks import check_single_process
from asrtrain.training.signals import Interrupted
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
    check_single_process("asrtrain.fit")
    if not any(param.requires_grad for param in model.parameters()):
        raise UserError("The model has no parameters to train.")
    given = None if isinstance(optimiser, str) else optimiser
    defaults = _defaults(given, held_out=valid is not None)
    confs = [config] if isinstance(config, str | os.PathLike) else config
    named = {} if given else {"optimiser": optimiser}
    settings = resolve(defaults, [Path(conf) for conf in confs], options | named)
    device = run.prepare(settings.training)
    task = _task(model, _objective(loss, monitors or {}), given, train, valid, settings)
    record = to_record(settings, result_only=True) | {"monitors": sorted(monitors or {})}
    with _visiting(device, [model, loss, *(monitors or {}).values()], given):
        if exp is None:
            return _train_unsaved(task, settings.training, record)
        result = run.train(task, settings.training, Path(exp), record)
    model.load_state_dict(safetensors.torch.load_file(Path(exp, MODEL_FILE)))
    return result


@contextmanager
def _visiting(
    device: torch.device, parts: Sequence[object], optimiser: torch.optim.Optimizer | None
) -> Iterator[None]:
    """Move the caller's modules, such as a loss with class weights, and then put them back."""
    homes = {
        part: tensor.device
        for part in parts
        if isinstance(part, nn.Module)
        for tensor in [*part.parameters(), *part.buffers()][:1]
    }
    try:
        for module in homes:
            module.to(device)
        yield
    finally:
        for module, home in homes.items():
            module.to(home)
        if optimiser is not None:
            move_state(optimiser)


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


class UserData:
    """A pair of arrays, a dataset of pairs, or anything with a length that yields batches.

    What a dataset or loader draws from torch's generator is fixed by the seed and the position.
    """

    def __init__(self, data: Any, batch_size: int, seed: int, dtype: torch.dtype) -> None:
        self._batch_size, self._seed, self._dtype = batch_size, seed, dtype
        if not hasattr(data, "__len__"):
            raise UserError("The data needs a length. Give arrays, a dataset or a data loader.")
        self._arrays = isinstance(data, tuple)
        if self._arrays:
            data = tuple(torch.as_tensor(part) for part in data)
            if len(data) != 2 or len(data[0]) != len(data[1]):
                raise UserError("The data must be (inputs, targets), with a row each per sample.")
        self._data = data
        self._size = len(data[0] if self._arrays else data)
        indexed = isinstance(data, Dataset) and not isinstance(data, IterableDataset)
        self._batched = not (self._arrays or indexed)

    @property
    def fingerprint(self) -> str:
        """Of arrays, the content. Of anything else, only the length."""
        digest = hashlib.sha256(str(self._size).encode())
        for part in self._data if self._arrays else ():
            digest.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
        return digest.hexdigest()[:16]

    def num_batches(self, epoch: int) -> int:
        return self._size if self._batched else math.ceil(self._size / self._batch_size)

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        # A loader cannot seek, so it is run through the batches that are already done.
        first = 0 if self._batched else start
        pairs = self._pairs(epoch, first)
        for number in range(first, self.num_batches(epoch)):
            with torch.random.fork_rng([]):
                rng = seeded(self._seed, "data", epoch, number)
                torch.default_generator.manual_seed(int(rng.integers(1 << 63)))
                pair = next(pairs, None)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UserError(f"Batch {number} of the data is not a pair (inputs, targets).")
            if number >= start:
                inputs, targets = (self._tensor(part, device) for part in pair)
                yield Batch(inputs, targets, len(inputs))

    def _pairs(self, epoch: int, start: int) -> Generator[Any]:
        if self._batched:
            yield from self._data
            return
        order = torch.from_numpy(seeded(self._seed, "order", epoch).permutation(self._size))
        for rows in order.split(self._batch_size)[start:]:
            if self._arrays:
                yield [part[rows] for part in self._data]
            else:
                yield default_collate([self._data[row] for row in rows.tolist()])

    def _tensor(self, values: Any, device: torch.device) -> Tensor:
        tensor = torch.as_tensor(values)
        return tensor.to(device, self._dtype if tensor.is_floating_point() else tensor.dtype)
