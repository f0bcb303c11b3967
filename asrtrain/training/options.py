"""The options of the training loop, which every trainer embeds. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Literal

from asrtrain.base.errors import UserError
from asrtrain.base.options import auto, option
from asrtrain.model.options import DeviceOptions


@dataclass(frozen=True)
class ScheduleOptions:
    """Learning rate schedule."""

    learning_rate: float = option(0.001, "the starting rate, on a batch's mean loss", above=0)
    schedule: Literal["newbob", "threshold", "stepped", "cosine", "constant"] = option(
        "newbob",
        "newbob decays after every epoch once one has gained little; threshold decays only after "
        "such epochs; stepped and cosine ignore the score",
    )
    criterion: Literal["valid-loss", "valid-error", "train-loss", "train-error"] = option(
        "valid-loss", "the score that drives the schedule and picks the best model"
    )
    improvement: Literal["relative", "absolute"] = option(
        "relative", "how a gain in the score is measured; 0.01 absolute is one point of error"
    )
    decay_improvement: float = option(
        0.01, "newbob and threshold decay the rate after a smaller gain", at_least=0
    )
    stop_improvement: float = option(
        0.001, "once it is decaying, newbob stops after a smaller gain", at_least=0
    )
    min_decays: int = option(
        0,
        "newbob does not stop before this many decays; with another --stop-improvement the "
        "default is 0",
        at_least=0,
        suits="stop_improvement",
    )
    decay_factor: float = option(0.5, "what a decay multiplies the rate by", above=0, at_most=1)
    decay_period: int = option(
        1, "stepped decays before each epoch whose number is a multiple of this", at_least=1
    )
    min_learning_rate: float = option(
        0.0, "the floor of stepped and cosine; newbob and threshold stop below it", at_least=0
    )
    rollback: bool = option(True, "newbob and threshold undo an epoch that gains nothing")
    hold_epochs: int | None = auto(
        "newbob, threshold and stepped keep the rate, and every result, for this many epochs; "
        "auto lets the trainer choose",
        at_least=0,
    )
    min_epochs: int = option(0, "neither undo an epoch nor stop within this many", at_least=0)
    warmup_steps: int = option(0, "raise the rate linearly over this many updates", at_least=0)
    patience: int | None = option(
        None, "stop after this many epochs without a gain above --patience-improvement", at_least=1
    )
    patience_improvement: float = option(
        0.0, "the gain, which may add up over epochs, that renews the patience", at_least=0
    )
    final_model: Literal["best", "last"] = option(
        "best", "which epoch gives the model; where epochs are undone, it is the last accepted"
    )
    save_below: float | None = option(None, "a model must score below this to be saved")
    abort_above: float | None = option(None, "fail if the score is above this")
    max_loss_growth: float | None = option(
        None, "the smoothed loss has exploded at this many times the starting loss", above=1
    )

    def __post_init__(self) -> None:
        if self.min_learning_rate > self.learning_rate:
            raise UserError(
                f"--min-learning-rate={self.min_learning_rate:g} is above "
                f"--learning-rate={self.learning_rate:g}. Lower it."
            )

    @property
    def follows_score(self) -> bool:
        return self.schedule in ("newbob", "threshold")

    @property
    def undoes_epochs(self) -> bool:
        return self.follows_score and self.rollback


@dataclass(frozen=True)
class OptimiserOptions:
    """Optimiser and regularisers."""

    optimiser: Literal["adamw", "sgd", "rmsprop", "adagrad", "adadelta"] = option(
        "adamw", "the update rule"
    )
    momentum: float | None = auto(
        "of sgd and rmsprop (auto: 0), or the first beta of adamw (auto: 0.9)",
        at_least=0,
        below=1,
        suits="optimiser",
    )
    square_decay: float | None = auto(
        "of the mean squared gradient (auto: adamw 0.999, rmsprop 0.99, adadelta 0.9)",
        at_least=0,
        below=1,
    )
    epsilon: float | None = auto("guards an adaptive optimiser's division (auto: torch's)", above=0)
    weight_decay: float = option(
        0.0,
        "each update shrinks weights, not biases or norms, by rate times this; with another "
        "--optimiser the default is 0",
        at_least=0,
        suits="optimiser",
    )
    l1_penalty: float = option(0.0, "add this times the sum of absolute parameters", at_least=0)
    l2_penalty: float = option(0.0, "add this times half the sum of squared parameters", at_least=0)
    penalty_divisor: Literal["none", "samples", "parameters"] = option(
        "none", "divide both penalties by the number of training samples or of parameters"
    )
    adversarial_weight: float = option(
        0.0, "the share of the loss taken on inputs moved to raise it", at_least=0, at_most=1
    )
    adversarial_step: float = option(0.01, "how far each input value is moved", above=0)
    clip_norm: float | None = option(None, "scale a longer gradient down to this norm", above=0)
    clip_value: float | None = option(None, "clamp each element of the gradient to this", above=0)
    accumulate_batches: int = option(1, "the number of batches in one update", at_least=1)
    average_decay: float | None = option(
        None,
        "validate and save a moving average of the weights, with this decay at each update",
        above=0,
        below=1,
    )

    def __post_init__(self) -> None:
        users = {
            "momentum": ("adamw", "sgd", "rmsprop"),
            "square_decay": ("adamw", "rmsprop", "adadelta"),
            "epsilon": ("adamw", "rmsprop", "adagrad", "adadelta"),
        }
        for name, optimisers in users.items():
            if getattr(self, name) and self.optimiser not in optimisers:
                flag = name.replace("_", "-")
                raise UserError(f"{self.optimiser} has no use for --{flag}. Set --{flag}=auto.")


@dataclass(frozen=True)
class CheckpointOptions:
    """Checkpoints."""

    if_stale: Literal["refuse", "move-aside"] = option(
        "refuse", "what to do if EXP was trained with other options or data", affects_result=False
    )
    checkpoint_epochs: int = option(
        1, "write a checkpoint after this many epochs", at_least=1, affects_result=False
    )
    checkpoint_minutes: float = option(
        5.0, "and whenever this long has passed since the last", at_least=0, affects_result=False
    )
    save_epochs: bool = option(
        False, "keep each epoch's model in EXP/epochs, named by its score", affects_result=False
    )


@dataclass(frozen=True)
class MonitorOptions:
    """Monitoring."""

    log_batches: int = option(
        1000,
        "log running figures and a time profile after this many batches",
        at_least=1,
        affects_result=False,
    )
    tensorboard: bool = option(False, "write events to EXP/tensorboard", affects_result=False)
    check_gradient: bool = option(
        False, "first compare the gradient with finite differences", affects_result=False
    )


@dataclass(frozen=True)
class HardwareOptions(DeviceOptions):
    """Hardware."""

    threads: int | None = auto("CPU threads for the network", at_least=1, affects_result=False)
    precision: Literal["auto", "float32", "bfloat16", "float16"] = option(
        "auto", "of the arithmetic in training; auto is mixed where the hardware makes that faster"
    )


@dataclass(frozen=True)
class TrainingOptions:
    """Training."""

    seed: int = option(0, "the seed of the weights, the order of the data and all noise")
    max_epochs: int = option(
        20, "stop after this many; raise it to continue a run", at_least=1, affects_result=False
    )
    samples_per_epoch: int | None = option(
        None, "end an epoch after this many frames or tokens", at_least=1, unset="all"
    )
    validate_every: float = option(
        1.0, "epochs between validations: a fraction or a whole number", above=0
    )
    evaluate_train: bool = option(
        False, "take the training figures from a pass of their own, with dropout off"
    )
    schedule_options: ScheduleOptions = ScheduleOptions()
    optimiser_options: OptimiserOptions = OptimiserOptions()
    checkpoints: CheckpointOptions = CheckpointOptions()
    monitoring: MonitorOptions = MonitorOptions()
    hardware: HardwareOptions = HardwareOptions()

    def __post_init__(self) -> None:
        if self.validate_every > 1 and self.validate_every % 1:
            raise UserError(
                f"--validate-every={self.validate_every:g} must be below 1 or a whole number."
            )
        if self.validate_every > 1 and self.schedule_options.schedule == "stepped":
            raise UserError("--schedule=stepped acts after each epoch. Set --validate-every=1.")
