"""Praat's TextGrid, in its long text format."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from asrtrain.base.files import write_lines
from asrtrain.decoder.word_times import TimedWord
from asrtrain.runtime.transcripts import end_of


def write_text_grid(path: Path, tiers: Mapping[str, Sequence[TimedWord]], seconds: float) -> None:
    """Each tier's labels are in order and do not overlap. Blank intervals fill the gaps."""
    ends = (end_of(label) for labels in tiers.values() for label in labels)
    write_lines(path, _lines(tiers, round(max([seconds, *ends]), 6)))


def _lines(tiers: Mapping[str, Sequence[TimedWord]], seconds: float) -> Iterator[str]:
    extent = ["xmin = 0", f"xmax = {seconds:.6f}"]
    yield from ('File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent)
    yield from ("tiers? <exists>", f"size = {len(tiers)}", "item []:")
    for number, (name, labels) in enumerate(tiers.items(), 1):
        intervals = list(_intervals(labels, seconds))
        yield f"    item [{number}]:"
        heading = ['class = "IntervalTier"', f"name = {_quoted(name)}", *extent]
        yield from (" " * 8 + line for line in [*heading, f"intervals: size = {len(intervals)}"])
        for position, (start, end, text) in enumerate(intervals, 1):
            yield f"        intervals [{position}]:"
            fields = (f"xmin = {start:.6f}", f"xmax = {end:.6f}", f"text = {_quoted(text)}")
            yield from (" " * 12 + line for line in fields)


def _intervals(labels: Sequence[TimedWord], seconds: float) -> Iterator[tuple[float, float, str]]:
    reached = 0.0
    for label in labels:
        start, end = max(reached, round(label.start, 6)), round(end_of(label), 6)
        if start > reached:
            yield reached, start, ""
        yield start, end, label.word
        reached = end
    if seconds > reached:
        yield reached, seconds, ""


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
