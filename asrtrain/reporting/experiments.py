"""What an experiment directory has to show. A part that cannot be read becomes a note."""

import heapq
import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import MODEL_FILE, STATUS_FILE
from asrtrain.scoring.confidences import CALIBRATION_FILE, CONFIDENCES, Calibration, JudgedWords
from asrtrain.scoring.details import Pair, read_details
from asrtrain.scoring.errors import ErrorCounts
from asrtrain.training.status import flat_figures, read_status

log = logging.getLogger(__name__)

_CONFUSIONS = 15
_SPEAKERS = 10
_EXPERIMENT_FILES = (STATUS_FILE, MODEL_FILE, "final.mdl", ".lock", "decode*")


class Validation(NamedTuple):
    """A row of the history. `figures` has NaN for what is missing."""

    epoch: float
    figures: dict[str, float]
    decision: str
    reason: str
    rate_lowered: bool
    saved: bool


@dataclass(frozen=True)
class Training:
    facts: dict[str, str]
    unit: str
    options: dict[str, str]  # by flag
    profile: str  # the seconds in each phase
    history: list[Validation]

    @property
    def best(self) -> Validation | None:
        return next((row for row in reversed(self.history) if row.saved), None)

    @property
    def figure_names(self) -> list[str]:
        return max(([*row.figures] for row in self.history), key=len, default=[])

    def curve(self, name: str) -> list[float]:
        return [row.figures.get(name, math.nan) for row in self.history]


class BadUtterance(NamedTuple):
    key: str
    counts: ErrorCounts
    alignment: list[Pair]


@dataclass(frozen=True, eq=False)
class Decode:
    directory: Path
    measure: str
    counts: ErrorCounts
    interval: tuple[float, float]
    confusions: list[tuple[str, str, int]]
    speakers: list[tuple[str, ErrorCounts]]
    worst: list[BadUtterance]
    confidences: dict[str, JudgedWords]  # as found, and as calibrated


@dataclass(eq=False)
class Experiment:
    name: str
    training: Training | None = None
    decodes: list[Decode] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_experiment(directory: Path, name: str, worst: int) -> Experiment:
    if not directory.is_dir() or not any(any(directory.glob(x)) for x in _EXPERIMENT_FILES):
        raise UserError(f"{directory} has no model, training run or decode. Check the path.")
    experiment = Experiment(name)
    if (directory / STATUS_FILE).exists():
        with errors_as_notes(experiment.notes, directory / STATUS_FILE):
            experiment.training = _training(read_status(directory))
    for decode in sorted(path for path in directory.glob("decode*") if path.is_dir()):
        scorings = [*decode.glob("scoring.json"), *sorted(decode.glob("*/scoring.json"))]
        if not scorings:
            experiment.notes.append(f"{decode.name} has not been scored with score --details.")
        for scoring in scorings:
            with errors_as_notes(experiment.notes, scoring):
                experiment.decodes.append(_decode(decode, read_details(scoring.parent), worst))
    return experiment


@contextmanager
def errors_as_notes(notes: list[str], source: Path) -> Iterator[None]:
    try:
        yield
        return
    except (UserError, OSError) as error:
        notes.append(str(error))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        notes.append(f"{source} is damaged ({error!r}). Make it again.")
    log.warning("%s", notes[-1])


def _training(status: dict[str, Any]) -> Training:
    state = status["state"]
    if state == "running":
        state = f"unfinished, last seen {status['updated']}"
    peaks = (f"{size / 2**20:.0f} MB ({kind})" for kind, size in status["peak_memory"].items())
    facts = {
        "State": f"{state}: {status['reason']}" if status["reason"] else str(state),
        "Epochs": f"{status['epoch']:.4g}",
        "Time": _duration(status["seconds"]),
        "Parameters": f"{status['parameters']:,}",
        "Device": f"{status['device']}, threads: {status['threads']}",
        "Peak memory": ", ".join(peaks),
    }
    history = [_validation(row) for row in status["history"]]
    options = {f"--{key}": _option(value) for key, value in dict(status["all_options"]).items()}
    spent: Counter[str] = Counter()
    for row in status["history"]:
        spent.update({phase: float(seconds) for phase, seconds in row["profile"].items()})
    profile = ", ".join(f"{phase} {seconds:.1f}" for phase, seconds in spent.items())
    return Training(facts, str(status["unit"]), options, profile, history)


def _option(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _validation(row: dict[str, Any]) -> Validation:
    figures = flat_figures(row) | {name: row[name] for name in ("learning_rate", "speed")}
    return Validation(
        float(row["epoch"]),
        {name: math.nan if value is None else float(value) for name, value in figures.items()},
        str(row["decision"]),
        str(row["reason"]),
        bool(row["rate_lowered"]),
        bool(row["saved"]),
    )


def _decode(directory: Path, details: dict[str, Any], worst: int) -> Decode:
    low, high = details["interval"]
    wrong = (item for item in details["utterances"].items() if item[1]["errors"])
    chosen = heapq.nlargest(worst, wrong, lambda item: (item[1]["errors"], -item[1]["words"]))
    return Decode(
        directory,
        str(details["measure"]),
        _counts(details["totals"]),
        (float(low), float(high)),
        [
            (row["reference"], row["hypothesis"], row["count"])
            for row in details["confusions"][:_CONFUSIONS]
        ],
        [(name, _counts(row)) for name, row in list(details["speakers"].items())[:_SPEAKERS]],
        [
            BadUtterance(key, _counts(row), [(str(r), str(h)) for r, h in row["alignment"]])
            for key, row in chosen
        ],
        _confidences(directory, details),
    )


def _confidences(decode: Path, details: dict[str, Any]) -> dict[str, JudgedWords]:
    if details["measure"] != "WER" or not (decode / CONFIDENCES).is_file():
        return {}
    utterances = details["utterances"].items()
    references = {key: [ref for ref, _ in row["alignment"] if ref] for key, row in utterances}
    words = JudgedWords.of(decode, references)
    if not len(words.right):
        return {}
    fits = sorted(decode.parent.glob(f"*/{CALIBRATION_FILE}"))
    if len(fits) != 1:
        return {"posteriors": words}
    return {"posteriors": words, "calibrated": Calibration.read(fits[0].parent).applied(words)}


def _counts(record: dict[str, Any]) -> ErrorCounts:
    names = ("words", "insertions", "deletions", "substitutions")
    return ErrorCounts(*(int(record[name]) for name in names))
