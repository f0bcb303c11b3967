"""Lines with a start, an end and a label: Audacity's, ELAN's export, TIMIT's and HTK's."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile

from asrtrain.base.errors import UserError
from asrtrain.corpus.annotations.tiers import Annotations, Label, Tier

_NUMBER = r"\d{1,15}(?:[.,]\d{1,20})?"
_LABEL = re.compile(rf"\s*({_NUMBER})(\s+)({_NUMBER})(?:\s+(.*))?")
_TIME = re.compile(rf"(?:\d{{1,3}}:){{0,2}}{_NUMBER}")
_ELAN_UNITS = {"hh:mm:ss.ms": 1, "ss.msec": 1, "msec": 1000}
_ELAN_COLUMN = re.compile(r"(Begin Time|End Time|Duration) - (.*)")
_FILE_COLUMNS = ("File", "File Path")
_LEAST_SAMPLES = 1000


def read_labels(lines: Sequence[str]) -> Annotations | str | None:
    """Audacity's labels, or the bare text of those that count samples or 100 ns units."""
    # Audacity puts a label's frequency range on a line of its own.
    matches = [_LABEL.fullmatch(line) for line in lines if not line.startswith("\\\t")]
    if len(rows := [match.groups("") for match in matches if match]) < len(matches) or not rows:
        return None
    labels = [Label(_seconds(start), _seconds(end), text) for start, _, end, text in rows]
    # One line of prose may begin with two numbers.
    if len(rows) == 1 and rows[0][1] != "\t" and (labels[0].start >= 1 or not labels[0].text):
        return None
    text = " ".join(label.text for label in labels if label.text)
    if all(start.isdecimal() and end.isdecimal() for start, _, end, _ in rows):
        return text if labels[-1].end >= _LEAST_SAMPLES else None
    only_points = all(label.start == label.end for label in labels)
    return text if only_points else Annotations("other", [Tier("", labels)])


def read_elan_table(lines: Sequence[str]) -> Annotations | None:
    """ELAN's tab-delimited text, with a column or with rows for each tier."""
    rows = [_cells(line) for line in lines if not line.startswith(('"#', "#"))]
    if rows and any(map(_ELAN_COLUMN.fullmatch, rows[0])):
        return _tier_columns(rows[0], rows[1:])
    return _tier_rows(rows) if rows else None


def _tier_columns(header: list[str], rows: list[list[str]]) -> Annotations:
    rows = [row + [""] * (len(header) - len(row)) for row in rows if any(row)]
    columns = {name: [row[at] for row in rows] for at, name in enumerate(header) if name}
    if any(len(set(columns.pop(name, ()))) > 1 for name in _FILE_COLUMNS):
        raise UserError("this table is of several ELAN files. Import the .eaf files themselves.")
    unit = next((unit for unit in _ELAN_UNITS if f"Begin Time - {unit}" in columns), None)
    if unit is None or f"End Time - {unit}" not in columns:
        raise UserError("its times are in frames. Export it again with times in ss.msec.")
    starts, ends = (
        [_seconds(cell) / _ELAN_UNITS[unit] for cell in columns[f"{edge} Time - {unit}"]]
        for edge in ("Begin", "End")
    )
    tiers = [
        Tier(name, list(dict.fromkeys(map(Label, starts, ends, texts))))
        for name, texts in columns.items()
        if not _ELAN_COLUMN.fullmatch(name)
    ]
    return Annotations("other", tiers)


def _tier_rows(rows: list[list[str]]) -> Annotations | None:
    """Tier, participant, begin, end, duration and text. A time may come in several units."""

    def all_have(test: Callable[[str], object], at: int) -> bool:
        return all(at < len(row) and test(row[at]) for row in rows)

    first = next((at for at in (1, 2) if all_have(_TIME.fullmatch, at)), 0)
    width = max(map(len, rows))
    times = list(takewhile(lambda at: all_have(_TIME.fullmatch, at), range(first, width - 1)))
    if not first or len(times) < 2 or all_have(_TIME.fullmatch, 0):
        return None
    units = [
        "clock" if ":" in rows[0][at] else "ms" if all_have(str.isdecimal, at) else "s"
        for at in times
    ]
    if units[0] not in units[1:]:
        return None
    last, scale = times[units.index(units[0], 1)], 1000 if units[0] == "ms" else 1
    tiers = defaultdict(list)
    for row in rows:
        text = "".join(row[times[-1] + 1 :][:1])
        label = Label(_seconds(row[first]) / scale, _seconds(row[last]) / scale, text)
        tiers[row[0], row[1] if first == 2 else ""].append(label)
    return Annotations("other", [Tier(name, labels, who) for (name, who), labels in tiers.items()])


def _cells(line: str) -> list[str]:
    return [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in line.split("\t")]


def _seconds(time: str) -> float:
    """NaN if it is no time."""
    parts = time.replace(",", ".").split(":") if _TIME.fullmatch(time) else ["nan"]
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
