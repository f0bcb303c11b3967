"""What a run tells its user: logs, advice, progress bars, the status file and TensorBoard."""

import logging
import math
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from asrtrain.base.errors import UserError
from asrtrain.base.files import write_lines
from asrtrain.base.logs import batch_bar
from asrtrain.base.options import to_record
from asrtrain.base.outputs import STATUS_FILE
from asrtrain.training.checkpoints import RunState
from asrtrain.training.hardware import peak_memory
from asrtrain.training.options import TrainingOptions
from asrtrain.training.ranks import Ranks
from asrtrain.training.status import Row, flat_figures, progress_table, write_status
from asrtrain.training.task import Metrics, Task

log = logging.getLogger(__name__)


_STATUS_SECONDS = 30
_PHASES = ("load", "wait", "forward", "backward", "update")


# Held-out scores wander by less than this from one good epoch to the next.
_NOTABLY_WORSE = 0.1


@contextmanager
def best_effort_write(what: Path) -> Iterator[None]:
    """Turn a failed write into a warning, for a file that training does not need."""
    try:
        yield
    except OSError as error:
        log.warning("Cannot write %s: %s. Training continues.", what, error.strerror)


class Monitor:
    def __init__(
        self,
        task: Task,
        options: TrainingOptions,
        exp: Path,
        provenance: Mapping[str, Any],
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self._writes = ranks.is_main
        self._task, self._options, self._exp, self._device = task, options, exp, device
        self._run_info = {
            **provenance,
            "all_options": to_record(options) | provenance["options"],
            "unit": task.unit,
            "device": str(device),
            "ranks": ranks.size,
            "threads": torch.get_num_threads(),
            "parameters": sum(param.numel() for param in task.model.parameters()),
        }
        wants_board = options.monitoring.tensorboard and self._writes
        self._board = _TensorBoard(exp / "tensorboard") if wants_board else None
        self._status_due = 0.0
        self._loaded = self._load_seconds()
        self._logged_profile: dict[str, float] = {}

    @contextmanager
    def interval(self, state: RunState, length: int) -> Iterator[None]:
        """Show a bar while an epoch of `length` batches trains."""
        title = f"Epoch {state.epoch}/{self._options.max_epochs}"
        with batch_bar(None, title, total=length, initial=state.batch) as self._bar:
            yield
        self._add_load_time(state)

    def batch_done(self, state: RunState) -> None:
        if self._bar.update() and self._device.type == "cpu":
            self._bar.set_postfix_str(f"loss {state.smoothed_loss:.4f}", refresh=False)
        if state.batch % self._options.monitoring.log_batches == 0:
            self._log_running(state)
        if time.monotonic() > self._status_due:
            self.write_status(state, "running")

    def running_metrics(self, state: RunState) -> Metrics:
        smoothed = {} if state.smoothed_loss is None else {"smoothed_loss": state.smoothed_loss}
        return state.tally.metrics(
            self._task.summarise, **{name: float(value) for name, value in smoothed.items()}
        )

    def validated(self, state: RunState) -> None:
        self._logged_profile = {}
        log.info("%s", self._line(state.history[-1]))
        self.publish(state)

    def publish(self, state: RunState) -> None:
        """Write the status, table and events from the history, so that resuming repeats no row."""
        if not self._writes:
            return
        self.write_status(state, "running")
        with best_effort_write(table := self._exp / "progress.txt"):
            write_lines(table, progress_table(state.history))
        if self._board is not None:
            with best_effort_write(self._exp / "tensorboard"):
                self._board.catch_up(state.history)

    def write_status(self, state: RunState, label: str, **more: Any) -> None:
        self._status_due = time.monotonic() + _STATUS_SECONDS
        if not self._writes:
            return
        status = {
            "state": label,
            "reason": state.stop,
            "updated": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            "epoch": state.epochs_done,
            "seconds": state.seconds,
            # After a failure, reading the sums might wait for a GPU that is stuck.
            "running": self.running_metrics(state) if state.samples and label != "failed" else {},
            "peak_memory": peak_memory(self._device),
            **more,
            **self._run_info,
            "history": state.history,
        }
        with best_effort_write(self._exp / STATUS_FILE):
            write_status(self._exp, status)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()

    def _line(self, row: Row) -> str:
        parts = [
            f"{side} {self._task.describe({k: v for k, v in row[side].items() if _is_mean(k)})}"
            for side in ("train", "valid")
            if row[side]
        ]
        if row["penalty"]:
            parts.append(f"penalty {row['penalty']:.4g}")
        if row["epoch"]:
            parts.append(f"rate {row['learning_rate']:.3g}")
            parts.append(f"{row['speed']:.0f} {self._task.unit}/s")
            lowered = ", rate lowered" if row["rate_lowered"] else ""
            parts.append(f"{row['decision']} ({row['reason']}){lowered}")
        return f"Epoch {row['epoch']:g}: {' | '.join(parts) or 'no held-out data'}"

    def _log_running(self, state: RunState) -> None:
        self._add_load_time(state)
        times = ", ".join(
            f"{phase} {state.profile[phase] - self._logged_profile.get(phase, 0):.2f}"
            for phase in _PHASES
            if phase in state.profile
        )
        self._logged_profile = dict(state.profile)
        metrics = self._task.describe(self.running_metrics(state))
        log.info("Epoch %d, batch %d: %s | seconds: %s", state.epoch, state.batch, metrics, times)

    def _add_load_time(self, state: RunState) -> None:
        if loaded := self._load_seconds():
            state.profile["load"] = state.profile.get("load", 0.0) + loaded - self._loaded
            self._loaded = loaded

    def _load_seconds(self) -> float:
        return getattr(self._task.train, "load_seconds", 0.0)


def _is_mean(name: str) -> bool:
    return not name.startswith("smoothed")


class _TensorBoard:
    def __init__(self, directory: Path) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise UserError("--tensorboard needs: pip install tensorboard") from None
        shutil.rmtree(directory, ignore_errors=True)
        self._writer = SummaryWriter(str(directory))
        self._rows = 0
        self._samples = 0

    def catch_up(self, history: list[Row]) -> None:
        for row in history[self._rows :]:
            self._rows += 1
            self._samples += row["samples"]
            scalars = {name: row[name] for name in ("epoch", "learning_rate", "speed", "penalty")}
            scalars |= {name.replace("_", "/", 1): x for name, x in flat_figures(row).items()}
            for name, value in scalars.items():
                if value is not None:
                    self._writer.add_scalar(name, value, self._samples)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def advise_before_training(options: TrainingOptions, batches_per_epoch: int) -> None:
    """Warn of a run that will work, and yet is unlikely to be what was wanted."""
    rules = options.schedule_options
    per_epoch = math.ceil(batches_per_epoch / options.optimiser_options.accumulate_batches)
    if (updates := per_epoch * options.max_epochs) < rules.warmup_steps:
        log.warning(
            "The run has about %d updates, so it ends within --warmup-steps=%d and never reaches "
            "--learning-rate. Lower the warm-up, or raise --max-epochs.",
            updates,
            rules.warmup_steps,
        )
    if rules.hold_epochs and rules.schedule not in ("cosine", "constant"):
        whole = ", which is the whole run" if rules.hold_epochs >= options.max_epochs else ""
        log.info("The rate is held for %d epochs (--hold-epochs)%s.", rules.hold_epochs, whole)


def advise_after_training(options: TrainingOptions, history: list[Row], final: Row) -> None:
    """Warn if the saved model is clearly worse than the best epoch, as a held epoch can be."""
    scored = (row for row in history if row["score"] is not None and math.isfinite(row["score"]))
    best = min(scored, key=lambda row: row["score"])
    margin = 0 if best is history[0] else _NOTABLY_WORSE * abs(best["score"])
    if options.schedule_options.final_model == "best" and final["score"] > best["score"] + margin:
        log.warning(
            "The model scores %.4g, but epoch %g scored %.4g. Try a lower --learning-rate, or "
            "fewer --hold-epochs.",
            final["score"],
            best["epoch"],
            best["score"],
        )
