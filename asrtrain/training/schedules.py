"""Learning rate schedules as pure state machines: (options, state, score) -> (state, decision).

Lower scores are better. `epoch` is how many epochs are done, which may be a fraction.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from asrtrain.training.options import ScheduleOptions

MAX_DIVERGENCES = 3


@dataclass(frozen=True)
class ScheduleState:
    rate: float
    reference: float | None = None  # the score to beat
    decaying: bool = False
    divergences: int = 0  # in a row
    anchor: float | None = None  # the score that last renewed the patience
    anchor_epoch: float = 0.0


class Decision(NamedTuple):
    """Whether an epoch is rolled back, is saved as the run's model so far, or ends the run."""

    reason: str
    undo: bool = False
    save: bool = False
    stop: str | None = None
    failed: bool = False


Transition = tuple[ScheduleState, Decision]
Update = tuple[ScheduleState, str | None]  # the next state, and any reason to stop


def start(options: ScheduleOptions, score: float | None) -> ScheduleState:
    """The first state, given the score before training if there is one."""
    return ScheduleState(options.learning_rate, score if options.follows_score else None)


def rate_at(options: ScheduleOptions, state: ScheduleState, steps: int, done: float) -> float:
    """The rate after `steps` updates, when the fraction `done` of the run is over."""
    rate = state.rate
    if options.schedule == "cosine":
        floor = min(options.min_learning_rate, rate)
        rate = floor + (rate - floor) * (1 + math.cos(math.pi * done)) / 2
    return rate * (steps + 1) / options.warmup_steps if steps < options.warmup_steps else rate


def advance(
    options: ScheduleOptions, state: ScheduleState, epoch: float, score: float
) -> Transition:
    """Accept or reject an epoch, and set the next rate. If it diverged, its score is not finite."""
    if not math.isfinite(score):
        return _diverge(options, state)
    gain = _gain(options, state.reference, score)
    state, decision = _accept(options, replace(state, divergences=0), epoch, score, gain)
    # As in nnet1, an epoch that is undone has gained exactly nothing.
    gain = 0.0 if decision.undo else gain
    state, stop = _next_rate(options, state, epoch, gain)
    state, early_stop = _early_stopping(options, state, epoch, score)
    if options.abort_above is not None and score > options.abort_above:
        stop = f"the score {score:.5g} is above --abort-above={options.abort_above:g}"
        return state, decision._replace(save=False, stop=stop, failed=True)
    return state, decision._replace(stop=stop or early_stop if epoch > options.min_epochs else None)


def explode(options: ScheduleOptions, state: ScheduleState) -> Transition:
    """Reject an epoch whose loss is finite but has grown past the limit."""
    if options.undoes_epochs:
        return _diverge(options, state, "the loss exploded")
    stop = f"the loss grew more than {options.max_loss_growth:g} times. Lower --learning-rate"
    return state, Decision("the loss exploded", undo=True, stop=stop, failed=True)


def _diverge(
    options: ScheduleOptions, state: ScheduleState, reason: str = "the loss is not finite"
) -> Transition:
    state = replace(state, rate=state.rate / 2, divergences=state.divergences + 1)
    if state.divergences < MAX_DIVERGENCES:
        return state, Decision(reason, undo=True)
    stop = (
        f"it diverged {MAX_DIVERGENCES} times in a row. Lower --learning-rate from "
        f"{options.learning_rate:g}, or set --clip-norm"
    )
    return state, Decision(reason, undo=True, stop=stop, failed=True)


def _gain(options: ScheduleOptions, before: float | None, after: float) -> float:
    if before is None:
        return math.inf
    scale = abs(before) if options.improvement == "relative" and before else 1.0
    return (before - after) / scale


def _accept(
    options: ScheduleOptions, state: ScheduleState, epoch: float, score: float, gain: float
) -> Transition:
    forced = options.undoes_epochs and epoch <= max(options.hold_epochs or 0, options.min_epochs)
    good_enough = options.save_below is None or score < options.save_below
    if gain > 0 or forced:
        reason = "better" if gain > 0 else "no better, but held"
        return replace(state, reference=score), Decision(reason, save=good_enough)
    if options.undoes_epochs:
        return state, Decision("no better", undo=True)
    return state, Decision("no better", save=good_enough and options.final_model == "last")


def _early_stopping(
    options: ScheduleOptions, state: ScheduleState, epoch: float, score: float
) -> Update:
    if _gain(options, state.anchor, score) > options.patience_improvement:
        return replace(state, anchor=score, anchor_epoch=epoch), None
    if options.patience is not None and epoch - state.anchor_epoch >= options.patience:
        return state, f"there was no real gain after epoch {state.anchor_epoch:g}"
    return state, None


def _next_rate(options: ScheduleOptions, state: ScheduleState, epoch: float, gain: float) -> Update:
    hold = options.hold_epochs or 0
    if options.schedule == "stepped":
        due = epoch + 1 > hold and (epoch + 1) % options.decay_period == 0
        if due and state.rate > options.min_learning_rate:
            rate = max(state.rate * options.decay_factor, options.min_learning_rate)
            return replace(state, rate=rate), None
    if not options.follows_score or epoch <= hold:
        return state, None
    # Only newbob sets `decaying`: once it has begun, it decays after every epoch.
    tried = state.rate <= 1.001 * options.learning_rate * options.decay_factor**options.min_decays
    if state.decaying and tried and gain < options.stop_improvement:
        return state, f"the gain {gain:.3g} is below {options.stop_improvement:g}"
    if not state.decaying and gain >= options.decay_improvement:
        return state, None
    rate = state.rate * options.decay_factor
    state = replace(state, rate=rate, decaying=options.schedule == "newbob")
    exhausted = rate < options.min_learning_rate
    return state, f"the rate fell below {options.min_learning_rate:g}" if exhausted else None
