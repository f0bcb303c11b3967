"""A training run in its experiment dir: skip, resume, refuse or start it, and export its model."""

import logging
import os
import signal
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import NewerFormat, locked
from asrtrain.base.options import to_record, with_values
from asrtrain.base.outputs import MODEL_FILE, fingerprint, move_aside, provenance_changes
from asrtrain.base.seeds import seeded
from asrtrain.base.stops import handling_stops
from asrtrain.nnet.device import choose_device
from asrtrain.training.checkpoints import Checkpoints
from asrtrain.training.gradient_check import check_gradient
from asrtrain.training.hardware import keep_freed_memory, peak_memory
from asrtrain.training.loop import Loop
from asrtrain.training.monitor import advise_after_training, advise_before_training
from asrtrain.training.options import TrainingOptions
from asrtrain.training.ranks import SINGLE_PROCESS, Ranks
from asrtrain.training.sharing import shard_task
from asrtrain.training.signals import Interrupted, StopRequested
from asrtrain.training.status import TrainingResult, read_status, saved_row
from asrtrain.training.task import Task, first_batch

log = logging.getLogger(__name__)

_only_finished: ContextVar[bool] = ContextVar("only_finished", default=False)


class _Unfinished(Exception):
    """A run has work left, in a process that may do none."""


@contextmanager
def only_if_finished() -> Iterator[None]:
    """End the block at the first run that is not finished and current, and leave that as it is."""
    token = _only_finished.set(True)
    try:
        with suppress(_Unfinished):
            yield
    finally:
        _only_finished.reset(token)


def prepare(options: TrainingOptions) -> torch.device:
    """Set torch's threads and seed. Call this before building the model."""
    device = choose_device(options.hardware.device)
    if device.index is not None:
        torch.cuda.set_device(device)
    if options.hardware.threads is not None:
        torch.set_num_threads(options.hardware.threads)
    keep_freed_memory()
    torch.manual_seed(seeded(options.seed, "weights").integers(1 << 63))
    return device


def train(
    task: Task,
    options: TrainingOptions,
    exp: Path,
    record: Mapping[str, Any],
    ranks: Ranks = SINGLE_PROCESS,
    unrecorded: Collection[str] = (),
) -> TrainingResult:
    """Train a task in `exp`, or resume it. `record` has the options that affect the result."""
    record = {**to_record(options, result_only=True), **record}
    provenance = {
        "options": {key: value for key, value in record.items() if key not in unrecorded},
        "inputs": dict(task.inputs),
    }
    if options.schedule_options.schedule == "cosine":
        provenance["options"]["max-epochs"] = options.max_epochs
    with ranks.reporting_lost_peers(), ExitStack() as lock:
        compared = {**provenance["options"], "max-epochs": options.max_epochs}
        jobs = ranks.gather({**provenance, "options": compared})
        ranks.run_on_main(lambda: _check_ranks_match(jobs))
        found = ranks.run_on_main(lambda: _open(exp, lock, provenance, options, ranks.size))
        if not isinstance(found, TrainingResult):
            found = _run(task, options, exp, provenance, found, ranks)
    return found if ranks.is_main else replace(found, summary="")


def _check_ranks_match(jobs: list[dict[str, Any]]) -> None:
    """Refuse ranks that differ in options or data, which would deadlock or train nonsense."""
    for rank, job in enumerate(jobs[1:], 1):
        if changes := provenance_changes(jobs[0], job):
            raise UserError(
                f"From rank 0 to rank {rank}, {first_few(changes)}. Give every node the same "
                "command and the same data."
            )


def _open(
    exp: Path, lock: ExitStack, provenance: Mapping[str, Any], options: TrainingOptions, ranks: int
) -> TrainingResult | dict[str, Any] | None:
    """Lock the directory. Returns its finished run, or else any checkpoint to resume from."""
    lock.enter_context(locked(exp))
    status = _earlier_status(exp)
    checkpoints = Checkpoints(exp / "checkpoints")
    done = status and _is_done(status, exp, options) and not _changes(status, provenance, options)
    if status and done and not _can_restore(status, exp, checkpoints):
        log.info("%s is already trained.", exp)
        return TrainingResult(status["history"], status["seconds"], status["summary"])
    if _only_finished.get():
        raise _Unfinished
    checkpoint = checkpoints.load()
    changes = []
    if checkpoint or (exp / MODEL_FILE).exists():
        changes = _changes(checkpoint or status, provenance, options)
    if not changes:
        if checkpoint is not None:
            _check_world_size(checkpoint, exp, ranks)
        elif status and status["epoch"] >= 1:
            log.warning("%s has no checkpoint left, so training starts again.", exp)
        return checkpoint
    if options.checkpoints.if_stale == "refuse":
        raise UserError(
            "\n  ".join([f"{exp} holds a run that this command would not give:", *changes])
            + "\nUndo the change, name another directory, or add --if-stale=move-aside."
        )
    move_aside(exp, "; ".join(changes))
    lock.close()
    return _open(exp, lock, provenance, options, ranks)


def _earlier_status(exp: Path) -> dict[str, Any] | None:
    try:
        return read_status(exp)
    except NewerFormat:
        raise
    except UserError:
        return None


def _check_world_size(checkpoint: dict[str, Any], exp: Path, ranks: int) -> None:
    """Refuse a new number of ranks within an epoch, whose steps would cover other batches."""
    before, state = checkpoint.get("ranks", 1), checkpoint["state"]
    if before == ranks or state["stop"] is not None:
        return
    if state["batch"]:
        raise UserError(
            f"{exp} stopped within epoch {state['epoch']}, when the number of ranks was {before}, "
            f"and it is now {ranks}. It can change only between epochs: resume with {before}, or "
            "name another directory."
        )
    log.warning(
        "The number of ranks was %d and is now %d, and a step grows with it.", before, ranks
    )


def _is_done(status: dict[str, Any], exp: Path, options: TrainingOptions) -> bool:
    ended = status["reason"] is not None or status["epoch"] == options.max_epochs
    intact = status.get("model") == fingerprint(exp / MODEL_FILE)
    return status["state"] == "finished" and ended and intact


def _can_restore(status: dict[str, Any], exp: Path, checkpoints: Checkpoints) -> bool:
    """Whether a checkpoint can restore files that are missing beside the model."""
    lost = [name for name in status.get("files", ()) if not (exp / name).exists()]
    if lost and not checkpoints.paths():
        log.warning("%s lacks %s. Copy from its best/, or train again.", exp, first_few(lost))
    return bool(lost and checkpoints.paths())


def _changes(
    earlier: Mapping[str, Any] | None, provenance: Mapping[str, Any], options: TrainingOptions
) -> list[str]:
    if earlier is None:
        return [f"nothing records how {MODEL_FILE} was made"]
    changes = provenance_changes(earlier, provenance)
    if not changes and earlier["epoch"] > options.max_epochs:
        changes.append(
            f"it has {earlier['epoch']:g} epochs, and --max-epochs is {options.max_epochs}"
        )
    return changes


def _run(
    task: Task,
    options: TrainingOptions,
    exp: Path,
    provenance: Mapping[str, Any],
    checkpoint: dict[str, Any] | None,
    ranks: Ranks,
) -> TrainingResult:
    device = choose_device(options.hardware.device)
    sharded = shard_task(task, ranks, options.seed)
    loop = Loop(sharded, _with_usable_criterion(options, task), exp, provenance, device, ranks)
    precision = str(loop.learner.precision).removeprefix("torch.")
    size = sum(param.numel() for param in task.model.parameters())
    place = f"{ranks.size} ranks ({device})" if ranks.size > 1 else device
    log.info("Training %s parameters on %s in %s.", f"{size:,}", place, precision)
    advise_before_training(options, loop.plan.boundaries(1)[-1])
    if options.monitoring.check_gradient:
        batch = partial(first_batch, task.train, 1, device)
        ranks.run_on_main(lambda: check_gradient(task, batch(), options.seed))
    with closing(loop.monitor), closing(loop.spin), handling_stops(loop.signals.handle):
        if checkpoint is not None:
            loop.resume(checkpoint)
            log.info("Resuming %s after %.4g epochs.", exp, loop.state.epochs_done)
        try:
            with ranks.reporting_lost_peers():
                loop.run()
                loop.signals.check()
            return ranks.run_on_main(partial(_finish, loop))
        except StopRequested as stop:
            return ranks.run_on_main(partial(_interrupt, loop, stop.signal_number))
        except torch.OutOfMemoryError:
            reason = f"{device} is out of memory. Lower --minibatch-size, or the network's size."
            loop.monitor.write_status(loop.state, "failed", reason=reason)
            raise UserError(reason) from None
        except (UserError, OSError) as error:
            loop.monitor.write_status(loop.state, "failed", reason=str(error))
            raise


def _with_usable_criterion(options: TrainingOptions, task: Task) -> TrainingOptions:
    criterion = options.schedule_options.criterion
    if task.valid is not None or criterion.startswith("train"):
        return options
    fallback = criterion.replace("valid", "train")
    log.warning("There is no held-out data, so the criterion is %s, not %s.", fallback, criterion)
    return with_values(options, {"criterion": fallback})


def _interrupt(loop: Loop, number: int) -> NoReturn:
    state = loop.state
    outcome = "Saved" if state.history and loop.save() else "Nothing new was saved"
    loop.monitor.write_status(state, "interrupted")
    raise Interrupted(
        f"Stopped by {signal.Signals(number).name}. {outcome} after {state.epochs_done:.4g} "
        "epochs. The same command resumes the run.",
        number,
    ) from None


def _finish(loop: Loop) -> TrainingResult:
    state, task, exp = loop.state, loop.task, loop.exp
    if state.failed:
        raise UserError(f"Training failed in epoch {state.epochs_done:g}: {state.stop}.")
    row = saved_row(state.history)
    if state.best is None or row is None:
        bound = loop.schedule_options.save_below
        fault = "improved on the start" if bound is None else f"reached --save-below={bound:g}"
        raise UserError(
            f"No epoch {fault}, so there is no model. See {exp / 'progress.txt'}, and try another "
            "--learning-rate or more epochs."
        )
    task.model.load_state_dict(state.best)
    files = _export(task, exp)
    advise_after_training(loop.options, state.history, row)
    peaks = (f"{size / 2**20:.0f} MB ({kind})" for kind, size in peak_memory(loop.device).items())
    reason = state.stop or f"--max-epochs is {loop.options.max_epochs}"
    log.info("Finished in %.0f s: %s. Peak memory: %s.", state.seconds, reason, ", ".join(peaks))
    side = "valid" if row["valid"] else "train"
    summary = f"Model of epoch {row['epoch']:g}: {side} {task.describe(row[side])}"
    model = fingerprint(exp / MODEL_FILE)
    loop.monitor.write_status(state, "finished", summary=summary, model=model, files=files)
    return TrainingResult(state.history, state.seconds, summary)


def _export(task: Task, exp: Path) -> list[str]:
    """Write the model, and name the files that this took. Each is renamed into place, so is new."""
    before = {entry.name: entry.inode() for entry in os.scandir(exp)}
    task.export(exp)
    return sorted(
        entry.name for entry in os.scandir(exp) if before.get(entry.name) != entry.inode()
    )
