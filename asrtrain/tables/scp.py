"""Script files: indexes that say where each key's value is."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import MAX_LINE_LENGTH, read_lines
from asrtrain.tables.codecs import Reader
from asrtrain.tables.objects import ObjectReader
from asrtrain.tables.streams import Input, is_command, reading_command, reading_file, split_offset

T = TypeVar("T")

# Kaldi lets a range's last row overshoot, as times rounded to frames often do.
_ROW_SLACK = 3
_SPAN = r"(?::|\d{1,10}:\d{1,10})"
_RANGE = re.compile(rf"\[({_SPAN})(?:,({_SPAN}))?\]", re.ASCII)
_LINE = re.compile(r"\s*(\S+)\s+(\S.*)", re.ASCII | re.DOTALL)
_ALL = slice(None)


class ScpEntry(NamedTuple):
    """Where one value is. Each read opens the file anew, so threads share nothing."""

    key: str
    source: str
    offset: int = 0
    rows: slice = _ALL
    columns: slice = _ALL
    is_command: bool = False

    @property
    def place(self) -> str:
        return f"{self.source}:{self.offset}, key {self.key}"

    def read(self, codec: Reader[T]) -> T:
        with self._open() as stream:
            value = codec.read(stream, self.place)
        if self.rows == self.columns == _ALL:
            return value
        if not isinstance(value, np.ndarray):
            raise UserError(f"{self.place}: only matrices and vectors have ranges. Remove it.")
        return cast(T, value[self._selection(value.shape)].copy())

    def shape(self) -> tuple[int, int]:
        """A matrix's shape, after any range, from its header alone."""
        with self._open() as stream:
            stored = ObjectReader(stream, self.place).matrix_shape()
        rows, columns = self._selection(stored)
        return len(range(stored[0])[rows]), len(range(stored[1])[columns])

    @contextmanager
    def _open(self) -> Iterator[Input]:
        source, offset = self.source, self.offset
        opened = reading_command(source) if self.is_command else reading_file(source, offset)
        try:
            with opened as stream:
                if not stream.peek(1):
                    raise UserError(f"{self.place}: the data is cut short. Make it again.")
                yield stream
        except UserError as error:
            if str(error).startswith(self.place):
                raise
            raise UserError(f"Key {self.key}: {error}") from None

    def _selection(self, shape: tuple[int, ...]) -> tuple[slice, ...]:
        rows, columns = (*shape, 0)[:2]
        rows_fit = self.rows == _ALL or self.rows.start < rows >= self.rows.stop - _ROW_SLACK
        if not rows_fit or (self.columns.stop or 0) > columns:
            raise UserError(
                f"{self.place}: the range in the scp is outside the stored size of "
                f"{' x '.join(map(str, shape))}. Ranges count from 0 and include both ends."
            )
        return (self.rows, self.columns)[: len(shape)]


def split_line(line: str, place: str) -> tuple[str, str]:
    if (match := _LINE.fullmatch(line)) is None:
        raise UserError(f"{place}: expected a key and a location, as in `utt1 feats.ark:17`.")
    return match[1], match[2].rstrip()


def parse_line(line: str, place: str) -> ScpEntry:
    key, name = split_line(line, place)
    rows = columns = _ALL
    if name.endswith("]") and "[" in name:
        start = name.rindex("[")
        rows, columns = _parse_range(name[start:], place)
        name = name[:start].rstrip()
    if is_command(name):
        return ScpEntry(key, name[:-1], 0, rows, columns, is_command=True)
    path, offset = split_offset(name)
    return ScpEntry(key, sys.intern(path), offset, rows, columns)


def _parse_range(text: str, place: str) -> tuple[slice, slice]:
    if match := _RANGE.fullmatch(text):
        rows, columns = (_parse_span(span) for span in match.groups(":"))
        if all(span == _ALL or span.start < span.stop for span in (rows, columns)):
            return rows, columns
    raise UserError(f"{place}: {text[:40]} is not a range. Write [0:99], [0:99,0:12] or [:,0:12].")


def _parse_span(text: str) -> slice:
    first, last = text.split(":")
    return slice(int(first), int(last) + 1) if first else _ALL


def read_scp(path: Path) -> dict[str, ScpEntry]:
    entries: dict[str, ScpEntry] = {}
    for number, line in read_lines(path):
        entry = parse_line(line, f"{path}:{number}")
        if entries.setdefault(entry.key, entry) is not entry:
            raise UserError(f"{path}:{number}: the key {entry.key} is repeated. Keep one line.")
    return entries


def scp_lines(stream: Input, name: str) -> Iterator[tuple[str, str]]:
    """Yield (line, place) from an scp that may be a pipe."""
    lines = iter(lambda: stream.readline(MAX_LINE_LENGTH + 1), b"")
    for number, line in enumerate(lines, 1):
        if b"\0" in line or len(line) > MAX_LINE_LENGTH:
            raise UserError(f"{name}:{number}: this is not an scp. For an archive, give ark:.")
        if text := line.decode("utf-8-sig", errors="surrogateescape").strip(" \t\r\n"):
            yield text, f"{name}:{number}"
