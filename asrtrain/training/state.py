"""Where a run stands. With the learner's snapshot, this is all that resuming needs."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from asrtrain.training.learner import copied
from asrtrain.training.passes import Tally, wide
from asrtrain.training.schedules import ScheduleState
from asrtrain.training.status import Row
from asrtrain.training.task import LossStats

_SMOOTHING = 0.99


@dataclass
class RunState:
    schedule: ScheduleState
    epoch: int = 1
    stretch: int = 0  # which of the epoch's stretches between validations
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
    tally: Tally = field(default_factory=Tally)
    samples: int = 0
    profile: dict[str, float] = field(default_factory=dict)
    rate: float = 0.0

    def note(self, outcome: LossStats, size: int) -> None:
        self.batch += 1
        self.samples += size
        self.tally.add(outcome)
        loss = wide(outcome.loss) / (wide(outcome.count) + 1e-30)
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
        self.tally, self.samples = Tally(), 0
        self.profile.clear()

    def to_plain(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        return plain | {"schedule": vars(self.schedule), "tally": copied(vars(self.tally))}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        schedule, tally = ScheduleState(**plain["schedule"]), Tally(**plain["tally"])
        return replace(cls(**plain), schedule=schedule, tally=tally)
