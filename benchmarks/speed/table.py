"""Rows of results, printed as they come."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from benchmarks.speed.processes import Cost, median_cost, median_ratio


@dataclass(frozen=True)
class Check:
    """Whether the work was what the row says, and the figures that show it."""

    passed: bool
    evidence: str

    def __str__(self) -> str:
        return self.evidence if self.passed else f"UNEQUAL: {self.evidence}"


@dataclass(frozen=True)
class Row:
    HEADER: ClassVar[tuple[str, ...]] = (
        *("Work", "asrtrain", "Other side", "Median ratio"),
        *("Target", "Met", "Peak MB", "Check"),
    )

    work: str
    ours: str
    other: str
    ratio: str
    target: str
    met: bool | str  # empty without a target
    memory: str
    check: Check


@dataclass(frozen=True)
class ScalingRow:
    HEADER: ClassVar[tuple[str, ...]] = (
        *("Work", "Hours", "Seconds", "µs a frame", "µs an added frame"),
        *("Growth", "Peak MB", "Check"),
    )

    work: str
    hours: str
    seconds: str
    each_frame: str
    each_added_frame: str
    growth: str
    memory: str
    check: Check


def speed_up(
    work: str, ours: Sequence[Cost], name: str, other: Sequence[Cost], target: float, check: Check
) -> Row:
    """A row for whole commands, from the cost of each in each round."""
    ratio = median_ratio([each.seconds for each in other], [each.seconds for each in ours])
    cpu = median_ratio([each.cpu_seconds for each in other], [each.cpu_seconds for each in ours])
    mine, theirs = median_cost(ours), median_cost(other)
    return Row(
        work,
        f"{mine.seconds:.1f} s",
        f"{name}: {theirs.seconds:.1f} s",
        f"{ratio:.2f} ({cpu:.2f} in CPU time)",
        f"{target:g}",
        ratio >= target,
        f"{mine.megabytes:.0f} / {theirs.megabytes:.0f}",
        check,
    )


def print_rows(rows: Iterable[Row | ScalingRow]) -> bool:
    """Start a table whenever the kind of row changes. Tells whether all the checks passed."""
    header, passed = None, True
    for row in rows:
        if header != row.HEADER:
            header = row.HEADER
            print(f"\n{_line(header)}\n|{'---|' * len(header)}")
        print(_line(vars(row).values()), flush=True)
        passed &= row.check.passed
    return passed


def _line(cells: Iterable[object]) -> str:
    words = (("no", "yes")[cell] if isinstance(cell, bool) else str(cell) for cell in cells)
    return f"| {' | '.join(words)} |"
