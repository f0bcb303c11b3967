"""The training loop's progress. With the learner's snapshot, it is all that resuming needs."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from asrtrain.training.learner import cpu_copy
from asrtrain.training.passes import MetricsTracker, to_float64
from asrtrain.training.schedules import ScheduleState
from asrtrain.training.status import Row
from asrtrain.training.task import LossStats

_SMOOTHING = 0.99


@dataclass
class RunState:
    """The loop's counters, history and running sums. Checkpoints store the fields by name."""

    schedule: ScheduleState
    epoch: int = 1
    stretch: int = 0  # which of the epoch's intervals between validations
    batch: int = 0  # how many of the epoch's batches have been consumed
    epochs_done: float = 0.0
    history: list[Row] = field(default_factory=list)
    stop: str | None = None
    failed: bool = False
    seconds: float = 0.0
    starting_loss: Any = None
    smoothed_loss: Any = None
    # The learner at the last validation that was not undone, and the weights of the saved model.
    kept: dict[str, Any] = field(default_factory=dict)
    best: dict[str, Any] | None = None
    # Since the last validation:
    tally: MetricsTracker = field(default_factory=MetricsTracker)
    samples: int = 0
    profile: dict[str, float] = field(default_factory=dict)
    rate: float = 0.0

    def add_batch(self, stats: LossStats, size: int) -> None:
        self.batch += 1
        self.samples += size
        self.tally.add(stats)
        loss = to_float64(stats.loss) / (to_float64(stats.count) + 1e-30)
        if self.starting_loss is None:
            self.starting_loss = loss
        earlier = loss if self.smoothed_loss is None else self.smoothed_loss
        self.smoothed_loss = _SMOOTHING * earlier + (1 - _SMOOTHING) * loss

    def has_exploded(self, growth: float | None) -> bool:
        if growth is None:
            return False
        start = float(self.starting_loss)
        return float(self.smoothed_loss) > start + (growth - 1) * abs(start)

    def clear_sums(self) -> None:
        self.tally, self.samples = MetricsTracker(), 0
        self.profile.clear()

    def state_dict(self) -> dict[str, Any]:
        plain = {member.name: getattr(self, member.name) for member in fields(self)}
        return plain | {"schedule": vars(self.schedule), "tally": cpu_copy(vars(self.tally))}

    @classmethod
    def from_state_dict(cls, plain: dict[str, Any]) -> Self:
        schedule, tally = ScheduleState(**plain["schedule"]), MetricsTracker(**plain["tally"])
        return replace(cls(**plain), schedule=schedule, tally=tally)
