"""The rows of a CSV, TSV or JSON Lines manifest, as cells named by what they mean."""

import csv
import json
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_lines
from asrtrain.corpus.candidates import AUDIO_SUFFIXES

log = logging.getLogger(__name__)

Lines = list[tuple[int, str]]
# A line number with its cells, or with what is wrong there.
Rows = Iterator[tuple[int, dict[str, str] | str]]

# Names without case, spaces or punctuation. Of two in one manifest, the earlier here wins.
_TIME_NAMES = {
    "start": "start starttime begin begintime offset",
    "end": "end endtime stop stoptime",
    "duration": "duration dur",
}
_NAMES = {
    "audio": "audiofilepath audiopath audiofile audiofilename path filepath wavpath wavfile "
    "wavfilename wav audio filename file",
    "text": "text sentence transcript transcription normalizedtext words wrd",
    "speaker": "speaker speakerid clientid spk spkid speakername",
    "id": "uttid utteranceid utt id key",
    **{
        role: " ".join(
            name + unit for name in names.split() for unit in ("", "s", "sec", "seconds")
        )
        for role, names in _TIME_NAMES.items()
    },
    **{
        f"{role}_ms": " ".join(name + "ms" for name in names.split())
        for role, names in _TIME_NAMES.items()
    },
}
_DELIMITERS = "\t,;|"
_MAX_TITLE_LINES = 50
_MAX_LINES_IN_A_CELL = 200
_COLUMNS_NEEDED = "the audio (path, audio_filepath or file) and its text (text or sentence)"


class NoManifest(UserError):
    """Nothing shows which columns are the audio and its text."""


def read_rows(path: Path, encoding: str) -> Rows:
    lines = list(read_lines(path, encoding))
    if not lines:
        raise UserError(f"{path} is empty. Check the path.")
    if re.match(r"\s*\[\s*(\{|$)", lines[0][1]):
        return _json_array_rows(path, lines)
    if any(re.match(r'\s*\{\s*("|$)', line) for _, line in lines[:2]):
        return ((number, _json_line(line)) for number, line in lines)
    return _table_rows(path, lines)


def _roles(names: Iterable[str]) -> dict[str, int]:
    """Which column holds what."""
    plain = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    found = {
        role: [plain.index(name) for name in known.split() if name in plain]
        for role, known in _NAMES.items()
    }
    return {role: columns[0] for role, columns in found.items() if columns}


def _json_array_rows(path: Path, lines: Lines) -> Rows:
    """An array's items are numbered in place of its lines."""
    try:
        items = json.loads("\n".join(line for _, line in lines))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Write one object a line.") from None
    return enumerate(map(_json_cells, items), 1)


def _json_line(line: str) -> dict[str, str] | str:
    try:
        return _json_cells(json.loads(line))
    except (ValueError, RecursionError):
        return "this is not valid JSON. Write one object a line"


def _json_cells(item: object) -> dict[str, str] | str:
    fields = item.items() if isinstance(item, dict) else ()
    cells = {name: str(value) for name, value in fields if isinstance(value, str | int | float)}
    roles, values = _roles(cells), list(cells.values())
    if "audio" not in roles:
        return f"this needs keys for {_COLUMNS_NEEDED}"
    if not re.search("[\0\ud800-\udfff]", "".join(values)):
        return {role: values[column].strip() for role, column in roles.items()}
    return "this escapes a NUL or half of a character. Write it again as UTF-8"


def _table_rows(path: Path, lines: Lines) -> Rows:
    if (found := _find_header(lines)) is None:
        yield from _headerless_rows(path, lines)
        return
    position, delimiter, header = found
    roles = _roles(header)
    used = ", ".join(f"{role} from {header[column]!r}" for role, column in roles.items())
    log.info("Reading %s: %s.", path, used)
    # Commas in an unquoted last column are harmless, unless they could be decimal commas.
    last = len(header) - 1
    open_ended = roles["text"] == last and roles.keys() <= {"audio", "text", "speaker", "id"}
    while position < len(lines):
        number = lines[position][0]
        cells, length = _record(lines, position, delimiter, roles["audio"])
        position += length
        if not any(cells) or cells == header:
            continue
        if open_ended:
            cells[last:] = [f"{delimiter} ".join(filter(None, cells[last:]))]
        if any(cells[len(header) :]):
            yield number, f"there are more cells than column names. Quote those with {delimiter!r}"
        else:
            yield number, {role: cells[at] for role, at in roles.items() if at < len(cells)}


def _find_header(lines: Lines) -> tuple[int, str, list[str]] | None:
    """The index of the first row after the column names, the delimiter and the names."""
    for position, (_, line) in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            header = _cells(line, delimiter)
            if {"audio", "text"} <= _roles(header).keys():
                return position + 1, delimiter, header
    return None


def _headerless_rows(path: Path, lines: Lines) -> Rows:
    """Rows of audio and text alone, or LJSpeech's name|text|text with its numbers spelt out."""
    for delimiter in _DELIMITERS:
        # LJSpeech does not escape quotes.
        split = str.split if delimiter == "|" else _cells
        rows = [[cell.strip() for cell in split(line, delimiter)] for _, line in lines]
        if width := _plain_width(rows, delimiter):
            break
    else:
        raise NoManifest(
            f"{path}:{lines[0][0]}: a manifest needs a header row with columns for "
            f"{_COLUMNS_NEEDED}, and this one starts with {lines[0][1][:100]!r}. "
            "Add the row, or rename the columns."
        )
    log.info("Reading %s, which has no header: audio from column 1, text from %d.", path, width)
    for (number, _), cells in zip(lines, rows, strict=True):
        if len(cells) == width:
            yield number, {"audio": cells[0], "text": cells[-1]}
        elif any(cells):
            yield number, f"this needs {width} cells with {delimiter!r} between, as other rows have"


def _plain_width(rows: list[list[str]], delimiter: str) -> int | None:
    """The number of columns, if it is plain without their names what they hold."""
    if delimiter != "|" and not rows[0][0].lower().endswith(AUDIO_SUFFIXES):
        return None
    if sum(len(row) == 2 for row in rows) > len(rows) / 2:
        return 2
    # Any other third column could be the speaker or the text.
    return 3 if sum(len(row) == 3 and row[1] == row[2] for row in rows) > len(rows) / 2 else None


def _record(lines: Lines, position: int, delimiter: str, audio: int) -> tuple[list[str], int]:
    """The cells of the row that starts here, and how many lines it takes.

    Common Voice does not escape quotes, so an open one must never swallow the next row.
    """

    def names_audio(line: str) -> bool:
        cells = _cells(line, delimiter)
        return audio < len(cells) and cells[audio].lower().endswith(AUDIO_SUFFIXES)

    def until_the_next_row() -> Iterator[str]:
        first = lines[position][1]
        yield first + "\n"
        for _, line in lines[position + 1 : position + _MAX_LINES_IN_A_CELL]:
            if names_audio(line) and names_audio(first):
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
