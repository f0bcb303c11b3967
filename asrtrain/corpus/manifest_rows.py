"""The rows of a manifest, which is a table with or without a header, or JSON."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_lines
from asrtrain.corpus.candidates import AUDIO_SUFFIXES
from asrtrain.corpus.manifest_columns import NEEDED, BadRow, Columns, Row, columns_named
from asrtrain.corpus.manifest_json import Lines, is_json, json_rows

Rows = Iterator[Row | BadRow]

_BINARY_TABLES = (".parquet", ".arrow", ".xlsx", ".xls", ".ods")
_DELIMITERS = "\t,;|"
_MAX_TITLE_LINES = 50
_MAX_LINES_IN_A_CELL = 200
_LINES_TRIED = 100
_UNNAMED = Columns(("column 1", "the last with words"), {"audio": 0, "text": 1})
_DURATION = re.compile(r"\d+\.\d+")


class NoManifest(UserError):
    """Nothing shows which columns are the audio and its text."""


def read_rows(path: Path, encoding: str, max_lines: int | None = None) -> Rows:
    if path.suffix.lower() in _BINARY_TABLES:
        raise UserError(
            f"{path} is not a text table. Save it as CSV or JSON Lines, with columns for {NEEDED}."
        )
    lines = list(islice(read_lines(path, encoding), max_lines))
    if not lines:
        raise UserError(f"{path} is empty. Check the path.")
    return json_rows(path, lines) if is_json(lines) else _table_rows(path, lines)


def is_manifest(path: Path, encoding: str) -> bool:
    """Whether it lists audio with text, by its first lines where those can be read alone."""
    try:
        rows = read_rows(path, encoding, None if path.suffix.lower() == ".json" else _LINES_TRIED)
        return any(isinstance(row, Row) and "text" in row.cells for row in rows)
    except UserError:
        return False


def _table_rows(path: Path, lines: Lines) -> Rows:
    if (found := _find_header(lines)) is None:
        yield from _headerless_rows(path, lines)
        return
    position, delimiter, columns = found
    header, roles = list(columns.names), columns.roles
    # Commas in an unquoted last column are harmless, unless they could be decimal commas.
    last = len(header) - 1
    open_ended = roles["text"] == last and roles.keys() <= {"audio", "text", "speaker", "id"}
    is_row = _row_test(lines[position:], delimiter, columns)
    while position < len(lines):
        number = lines[position][0]
        cells, length = _record(lines, position, delimiter, is_row)
        position += length
        if not any(cells) or cells == header:
            continue
        if open_ended:
            cells[last:] = [f"{delimiter} ".join(filter(None, cells[last:]))]
        if any(cells[len(header) :]):
            cure = f"Quote those with {delimiter!r}"
            yield BadRow(number, f"there are more cells than column names. {cure}")
        else:
            yield Row(number, columns, cells)


def _find_header(lines: Lines) -> tuple[int, str, Columns] | None:
    """The index of the first row after the column names, the delimiter and the columns."""
    for position, (_, line) in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            columns = columns_named(tuple(_cells(line, delimiter)))
            if {"audio", "text"} <= columns.roles.keys():
                return position + 1, delimiter, columns
    return None


def _headerless_rows(path: Path, lines: Lines) -> Rows:
    """Rows of audio and text alone, or LJSpeech's name|text|text with its numbers spelt out."""
    for delimiter in _DELIMITERS:
        # LJSpeech does not escape quotes.
        split = str.split if delimiter == "|" else _cells
        rows = [[cell.strip() for cell in split(line, delimiter)] for _, line in lines]
        if most := _most_texts(rows, delimiter):
            break
    else:
        raise NoManifest(
            f"{path}:{lines[0][0]}: a manifest needs a header row with columns for {NEEDED}, and "
            f"this one starts with {lines[0][1][:100]!r}. Add the row, or rename the columns."
        )
    for (number, _), cells in zip(lines, rows, strict=True):
        if len(cells) > 1 and len(texts := _texts(cells)) <= most:
            if any(cells):
                yield Row(number, _UNNAMED, [cells[0], texts[-1] if texts else ""])
        elif any(cells):
            cure = f"with {delimiter!r} between, as other rows have"
            yield BadRow(number, f"this needs {most + 1} cells {cure}")


def _texts(cells: list[str]) -> list[str]:
    """Those after the audio that are filled. CSS10 puts a duration after LJSpeech's three."""
    has_duration = len(cells) == 4 and _DURATION.fullmatch(cells[3])
    return list(filter(None, cells[1 : 3 if has_duration else None]))


def _most_texts(rows: list[list[str]], delimiter: str) -> int | None:
    """How many forms of its text a row has, if it is plain without names that they are that."""
    if delimiter != "|" and not rows[0][0].lower().endswith(AUDIO_SUFFIXES):
        return None
    texts = [_texts(row) for row in rows if len(row) > 1]
    pairs = [pair for pair in texts if len(pair) == 2]
    # Any other third column could be the speaker, a translation or the text.
    most = 2 if 2 * sum(_are_alike(*pair) for pair in pairs) > len(pairs) else 1
    return most if 2 * sum(len(each) <= most for each in texts) > len(rows) else None


def _are_alike(text: str, other: str) -> bool:
    words, others = (set(re.findall(r"\w+", each.casefold())) for each in (text, other))
    return text == other or 3 * len(words & others) > max(len(words), len(others))


def _row_test(lines: Lines, delimiter: str, columns: Columns) -> Callable[[str], bool]:
    """Whether a line is a row of its own, and not a further line of a quoted cell."""
    audio = columns.roles["audio"]

    def names_audio(line: str) -> bool:
        cells = _cells(line, delimiter)
        return audio < len(cells) and cells[audio].lower().endswith(AUDIO_SUFFIXES)

    def is_whole(line: str) -> bool:
        return len(_cells(line, delimiter)) > max(audio, columns.roles["text"])

    return names_audio if any(names_audio(line) for _, line in lines[:_LINES_TRIED]) else is_whole


def _record(
    lines: Lines, position: int, delimiter: str, is_row: Callable[[str], bool]
) -> tuple[list[str], int]:
    """The cells of the row that starts here, and how many lines it takes.

    Common Voice does not escape quotes, so an open one must never swallow the next row.
    """

    def until_the_next_row() -> Iterator[str]:
        first = lines[position][1]
        yield first + "\n"
        for _, line in lines[position + 1 : position + _MAX_LINES_IN_A_CELL]:
            if is_row(line) and is_row(first):
                return
            yield line + "\n"

    reader = csv.reader(
        until_the_next_row(), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        return [cell.strip() for cell in next(reader)], reader.line_num
    except csv.Error:
        return _cells(lines[position][1], delimiter), 1


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        trimmed = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line)
        cells = next(csv.reader([trimmed], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]
