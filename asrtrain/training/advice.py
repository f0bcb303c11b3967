"""Warnings about a run that works, and yet is unlikely to be what was wanted."""

import logging
import math

from asrtrain.training.options import TrainingOptions
from asrtrain.training.status import Row

log = logging.getLogger(__name__)

# Held-out scores wander by less than this from one good epoch to the next.
_NOTABLY_WORSE = 0.1


def before_training(options: TrainingOptions, batches_per_epoch: int) -> None:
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


def after_training(options: TrainingOptions, history: list[Row], final: Row) -> None:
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
