"""A run's status file and progress table. No torch is imported."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.options import declared, with_values
from asrtrain.base.outputs import STATUS_FILE

_KIND = "training status"
_VERSION = 1
_KEYS = ("state", "reason", "epoch", "options", "all_options", "inputs", "unit", "history")

T = TypeVar("T")
Row = dict[str, Any]


@dataclass(frozen=True)
class TrainingResult:
    """A finished run. `history` has a row for each validation, and `best` is the saved model's."""

    history: list[Row]
    seconds: float
    summary: str

    @property
    def best(self) -> Row:
        return saved_row(self.history) or {}

    def __str__(self) -> str:
        return self.summary


def saved_row(history: list[Row]) -> Row | None:
    return next((row for row in reversed(history) if row["saved"]), None)


def write_status(exp: Path, status: Mapping[str, Any]) -> None:
    write_json(exp / STATUS_FILE, _KIND, _VERSION, _with_nulls(status))


def read_status(exp: Path) -> dict[str, Any]:
    status = read_json(exp / STATUS_FILE, _KIND, _VERSION)
    if missing := [key for key in _KEYS if key not in status]:
        raise UserError(f"{exp / STATUS_FILE} lacks {missing[0]!r}. Run the training again.")
    return status


def as_begun(options: T, exp: Path) -> tuple[T, set[str]]:
    """A stopped run that an earlier release began goes on without the options that came later.

    Also returns their keys, which must stay out of its record for the next time.
    """
    try:
        status = read_status(exp)
    except UserError:  # the run will say what is wrong, if there is one
        return options, set()
    if status["state"] == "finished":
        return options, set()
    defaults = {field.name: field.value for field in declared(type(options)())}
    later = (field for field in declared(options) if field.key not in status["options"])
    unset = [
        field for field in later if field.affects_result and field.value == defaults[field.name]
    ]
    values = {field.name: field.declared_default for field in unset}
    return with_values(options, values), {field.key for field in unset}


def _with_nulls(value: Any) -> Any:
    """The value with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, Mapping):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nulls(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def flat_figures(row: Row) -> dict[str, float | None]:
    """A row's metrics under names such as `valid_loss`."""
    return {
        f"{side}_{name}": value
        for side in ("train", "valid")
        for name, value in row[side].items()
        if name != "count"
    }


def progress_table(history: list[Row]) -> Iterator[str]:
    """Aligned columns under a comment line, as gnuplot and awk like them."""
    rows = [
        {key: row[key] for key in ("epoch", "learning_rate")}
        | flat_figures(row)
        | {key: row[key] for key in ("penalty", "seconds", "decision")}
        | {"saved": "*" if row["saved"] else None}
        for row in history
    ]
    names = max(([*row] for row in rows), key=len, default=[])
    cells = [["_".join(name.split()) for name in names]]
    cells += [[_cell(row.get(name)) for name in names] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, line in enumerate(cells):
        yield ("  " if number else "# ") + "  ".join(map(str.rjust, line, widths))


def _cell(value: float | str | None) -> str:
    if value is None:
        return "-"
    return value if isinstance(value, str) else f"{value:.6g}"
