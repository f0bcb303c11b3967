"""The training loop: train, validate, update the schedule, checkpoint. It knows no task."""

import itertools
import math
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from asrtrain.base.errors import UserError
from asrtrain.base.seeds import seeded
from asrtrain.training import schedules
from asrtrain.training.busy_cores import SpinControl
from asrtrain.training.checkpoints import Checkpoints, RunState
from asrtrain.training.hardware import peak_memory, random_state, restore_random_state
from asrtrain.training.learner import Learner, cpu_copy
from asrtrain.training.monitor import Monitor, best_effort_write
from asrtrain.training.options import TrainingOptions
from asrtrain.training.passes import evaluate
from asrtrain.training.ranks import Ranks
from asrtrain.training.schedules import Decision
from asrtrain.training.signals import Signals
from asrtrain.training.task import BatchSource, Metrics, Task, first_batch

# Reading the loss waits for a GPU, so divergence is checked only this often.
_DIVERGENCE_CHECK_STEPS = 500


class Loop:
    """Trains a task to the end of its schedule, as nnet1's train_scheduler.sh does."""

    def __init__(
        self,
        task: Task,
        options: TrainingOptions,
        exp: Path,
        provenance: Mapping[str, Any],
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self.task, self.options, self.exp, self.device = task, options, exp, device
        self.schedule_options = options.schedule_options
        self.provenance, self.ranks = provenance, ranks
        self.plan = EpochPlan(task, options, device, ranks)
        self.learner = Learner(task, options, device, self.plan.count_samples, ranks)
        self.monitor = Monitor(task, options, exp, provenance, device, ranks)
        self.checkpoints = Checkpoints(exp / "checkpoints")
        self.signals = Signals(ranks)
        self.spin = SpinControl(device)
        self.state = RunState(schedules.start(self.schedule_options, None))
        self._clock = self._saved_at = time.monotonic()

    def run(self) -> None:
        state = self.state
        self.spin.shorten()  # or on a busy machine the first step would take seconds
        if not state.history:
            self._validate_initial()
        while not self._is_over():
            boundaries = self.plan.boundaries(epoch := state.epoch)
            self._train(boundaries)
            if self.plan.validates(epoch):
                self._update_schedule(self._validate())
            state.stretch += 1
            if state.stretch == len(boundaries):
                state.epoch, state.stretch, state.batch = epoch + 1, 0, 0
            if self._is_over() or epoch % self.options.checkpoints.checkpoint_epochs == 0:
                self.save()

    def _is_over(self) -> bool:
        return self.state.stop is not None or self.state.epoch > self.options.max_epochs

    def _validate_initial(self) -> None:
        metrics = self._validate()
        if metrics["valid"] and not math.isfinite(metrics["valid"]["loss"]):
            raise UserError(
                "The held-out loss is not finite before training. Check that the held-out set "
                "has data, and that the data and the starting weights are finite."
            )
        state, score = self.state, self._score(metrics)
        state.schedule = schedules.start(self.schedule_options, score)
        state.starting_loss = metrics["valid"].get("loss")
        state.kept = self.learner.snapshot()
        self._record(metrics, score, Decision("before training"), "start")

    def _train(self, boundaries: list[int]) -> None:
        """Train from the current batch to the end of the current validation interval."""
        state, learner, length = self.state, self.learner, boundaries[-1]
        first, last = [0, *boundaries][state.stretch], boundaries[state.stretch]
        if state.batch == last:
            return
        if state.batch == first:
            rng = seeded(self.options.seed, "training", state.epoch, state.stretch)
            torch.manual_seed(rng.integers(1 << 63))
        group = self.options.optimiser_options.accumulate_batches
        learner.model.train()
        learner.stopwatch.seconds = state.profile
        source = self.task.train.batches(state.epoch, state.batch, self.device)
        with closing(source), self.monitor.interval(state, length):
            learner.stopwatch.restart()
            for batch in itertools.islice(source, last - state.batch):
                learner.stopwatch.lap("wait")
                state.add_batch(learner.accumulate(batch), self.ranks.all_reduce_sum(batch.size))
                if updating := (state.batch - first) % group == 0 or state.batch == last:
                    self._update(state.epoch - 1 + state.batch / length)
                self.monitor.batch_done(state)
                if updating and self._after_update():
                    break
        state.batch, state.epochs_done = last, state.epoch - 1 + last / length

    def _update(self, epochs_done: float) -> None:
        state, learner = self.state, self.learner
        done = state.epochs_done / self.options.max_epochs
        state.rate = schedules.rate_at(self.schedule_options, state.schedule, learner.steps, done)
        learner.update(state.rate)
        state.epochs_done = epochs_done

    def _after_update(self) -> bool:
        """Check for signals, and checkpoint if it is time. Returns whether training diverged."""
        self.learner.stopwatch.lap("update")
        if self.learner.steps % _DIVERGENCE_CHECK_STEPS == 0 and self._has_diverged():
            return True
        self._between_batches()
        if time.monotonic() >= self._saved_at + 60 * self.options.checkpoints.checkpoint_minutes:
            self.save()
            self.learner.stopwatch.restart()
        return False

    def _between_batches(self) -> None:
        self.signals.check()
        self.spin.check()

    def _has_diverged(self) -> bool:
        exploded = self.state.has_exploded(self.schedule_options.max_loss_growth)
        return exploded or not math.isfinite(self.state.tally.sums["loss"])

    def _validate(self) -> dict[str, Metrics]:
        task = self.task
        train = self.monitor.running_metrics(self.state) if self.state.history else {}
        with self.learner.average.applied():
            self.ranks.broadcast_buffers(task.model)
            if self.options.evaluate_train:
                train |= self._evaluate(task.train, self.state.epoch)
            return {"train": train, "valid": self._evaluate(task.valid, 0)}

    def _evaluate(self, source: BatchSource | None, epoch: int) -> Metrics:
        if source is None:
            return {}
        task, check = self.task, self._between_batches
        return evaluate(
            task.model, task.objective, source, self.device, task.summarise, epoch, check
        )

    def _score(self, metrics: dict[str, Metrics]) -> float | None:
        side, name = self.schedule_options.criterion.split("-")
        if metrics[side] and name not in metrics[side]:
            raise UserError(f"This task counts no errors. Use --criterion={side}-loss.")
        return metrics[side].get(name)

    def _update_schedule(self, metrics: dict[str, Metrics]) -> None:
        state, learner, score = self.state, self.learner, self._score(metrics)
        losses = [state.tally.sums["loss"], *(side["loss"] for side in metrics.values() if side)]
        if score is None or not (all(map(math.isfinite, losses)) and learner.is_finite()):
            score = math.nan
        before = state.schedule
        if math.isfinite(score) and state.has_exploded(self.schedule_options.max_loss_growth):
            state.schedule, decision = schedules.explode(self.schedule_options, before)
        else:
            state.schedule, decision = schedules.advance(
                self.schedule_options, before, state.epochs_done, score
            )
        state.stop, state.failed = decision.stop, decision.failed
        self._export(decision, score)
        verdict = "rejected" if decision.undo else "accepted"
        self._record(metrics, score, decision, verdict, state.schedule.rate < before.rate)
        if decision.undo:
            learner.restore(state.kept)
            state.smoothed_loss = None
        else:
            state.kept = {}  # freed first, as a large model's two snapshots would set the peak
            state.kept = learner.snapshot()
            if decision.save and not learner.average.values:
                state.best = state.kept["model"]  # the same weights, held and stored once

    def _export(self, decision: Decision, score: float) -> None:
        folders = [self.exp / "best"] if decision.save else []
        if self.options.checkpoints.save_epochs and math.isfinite(score):
            name = f"{self.state.epochs_done:06.2f}_{self.schedule_options.criterion}_{score:.4f}"
            folders.append(self.exp / "epochs" / name)
        with self.learner.average.applied():
            if decision.save:
                self.state.best = cpu_copy(self.task.model.state_dict())
            for folder in folders if self.ranks.is_main else ():
                with best_effort_write(folder):
                    folder.mkdir(parents=True, exist_ok=True)
                    self.task.export(folder)

    def _record(
        self,
        metrics: dict[str, Metrics],
        score: float | None,
        decision: Decision,
        verdict: str,
        rate_lowered: bool = False,
    ) -> None:
        state = self.state
        seconds = sum(spent for phase, spent in state.profile.items() if phase != "load")
        row = {
            "epoch": round(state.epochs_done, 4),
            "learning_rate": state.rate if state.history else None,
            **metrics,
            "penalty": self.learner.transforms.penalty(),
            "score": score,
            "decision": verdict,
            "reason": decision.reason,
            "saved": decision.save,
            "rate_lowered": rate_lowered,
            "samples": state.samples,
            "seconds": seconds,
            "speed": state.samples / seconds if seconds else None,
            "profile": dict(state.profile),
            "peak_memory": peak_memory(self.device),
        }
        state.history.append(row)
        state.clear_sums()
        self._tick()
        self.monitor.validated(state)

    def _tick(self) -> None:
        now = time.monotonic()
        self.state.seconds += now - self._clock
        self._clock = now

    def save(self) -> bool:
        self._tick()
        state = self.state
        checkpoint = {
            **self.provenance,
            "epoch": state.epochs_done,
            "ranks": self.ranks.size,
            "state": state.state_dict(),
            # Straight after a validation the learner is the kept one, which is stored only once.
            "learner": self.learner.snapshot() if state.tally.sums else state.kept,
            "random": random_state(self.device),
        }
        saved = self.ranks.is_main and self.checkpoints.save(checkpoint)
        self._saved_at = time.monotonic()
        return saved

    def resume(self, checkpoint: dict[str, Any]) -> None:
        self.state = RunState.from_state_dict(checkpoint["state"])
        self.learner.restore(checkpoint["learner"])
        restore_random_state(checkpoint["random"], self.device)
        self.monitor.publish(self.state)


@dataclass
class EpochPlan:
    """How long the epochs are, and where in them validation falls."""

    task: Task
    options: TrainingOptions
    device: torch.device
    ranks: Ranks

    def boundaries(self, epoch: int) -> list[int]:
        """The numbers of batches that end each validation interval. The last is its length."""
        length = self.task.train.num_batches(epoch)
        if length == 0:
            raise UserError("There is nothing to train on. Check the training data.")
        length = min(length, self._batch_limit or length)
        period = max(1, math.floor(length * self.options.validate_every))
        # The last interval takes the remainder, rather than validate twice in quick succession.
        return [*range(period, length - period // 2, period), length]

    def validates(self, epoch: int) -> bool:
        every = math.ceil(self.options.validate_every)
        return epoch % every == 0 or epoch == self.options.max_epochs

    def count_samples(self) -> int:
        if self.task.size is not None:
            return self.task.size
        with closing(self.task.train.batches(1, 0, self.device)) as batches:
            return self.ranks.all_reduce_sum(sum(batch.size for batch in batches))

    @cached_property
    def _batch_limit(self) -> int | None:
        if (limit := self.options.samples_per_epoch) is None:
            return None
        step = self.ranks.all_reduce_sum(first_batch(self.task.train, 1, self.device).size)
        return math.ceil(limit / max(1, step))
