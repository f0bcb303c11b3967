"""The training loop's progress, and the checkpoints that store it with the learner's snapshot."""

import io
import logging
import zlib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

import torch

from asrtrain.base.files import atomic_write, check_format
from asrtrain.training.learner import cpu_copy
from asrtrain.training.passes import MetricsTracker, to_float64
from asrtrain.training.schedules import ScheduleState
from asrtrain.training.status import Row
from asrtrain.training.task import LossStats

log = logging.getLogger(__name__)

_SMOOTHING = 0.99
_VERSION = 1
_CHECKSUM_BYTES = 4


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


class Checkpoints:
    """Numbered files, of which the newest two are kept."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def load(self) -> dict[str, Any] | None:
        """The newest checkpoint that is intact. Damaged ones are renamed, and never read again."""
        paths = self.paths()
        while paths:
            path = paths.pop()
            with path.open("rb") as file:
                body = file.read(max(0, path.stat().st_size - _CHECKSUM_BYTES))
                checksum = int.from_bytes(file.read(), "little")
            if body and checksum == zlib.crc32(body):
                state = torch.load(io.BytesIO(body), map_location="cpu", weights_only=True)
                return check_format(state, path, "checkpoint", _VERSION)
            path.rename(path.with_suffix(".damaged"))
            log.warning("%s is damaged. Falling back to %s.", path, _newest(paths))
        return None

    def save(self, state: dict[str, Any]) -> bool:
        """Write a checkpoint. A failure costs only this one, so it is a warning."""
        earlier = self.paths()
        path = self._directory / f"{int(earlier[-1].stem) + 1 if earlier else 1:06}.pt"
        try:
            with atomic_write(path, durable=True) as stream:
                body: Any = _ChecksummedStream(stream)
                torch.save({"format": "asrtrain checkpoint", "version": _VERSION, **state}, body)
                body.finish()
        except OSError as error:
            message = "Cannot write %s: %s. A rerun would fall back to %s."
            log.warning(message, path, error.strerror, _newest(earlier))
            return False
        for old in earlier[:-1]:
            old.unlink()
        return True

    def paths(self) -> list[Path]:
        numbered = (path for path in self._directory.glob("*.pt") if path.stem.isdecimal())
        return sorted(numbered, key=lambda path: int(path.stem))


class _ChecksummedStream:
    """Appends a CRC to what passes through, so that no second copy of the weights is in memory."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._checksum = stream, 0
        self._error: OSError | None = None

    def write(self, data: bytes) -> None:
        self._checksum = zlib.crc32(data, self._checksum)
        try:
            if self._error is None:
                self._stream.write(data)
        except OSError as error:  # kept for later, since torch would turn it into a RuntimeError
            self._error = error

    def flush(self) -> None:
        """`finish` is soon enough."""

    def finish(self) -> None:
        self.write(self._checksum.to_bytes(_CHECKSUM_BYTES, "little"))
        if self._error is not None:
            raise self._error


def _newest(paths: list[Path]) -> str:
    return str(paths[-1]) if paths else "the start of training"
