"""The one place where a user's text file becomes lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from asrtrain.base.errors import UserError

MAX_LINE_LENGTH = 16_000_000


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield (line number, line) for each line that is not blank, without its line end.

    The file may be gzipped. A byte order mark overrides `encoding`.
    """
    try:
        with _open_text(path, encoding) as stream:
            lines = iter(partial(stream.readline, MAX_LINE_LENGTH + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_LINE_LENGTH or "\0" in line or not line.isascii():
                    _check_line(line, f"{path}:{number}", encoding)
                # Files joined with cat keep their byte order marks.
                if (text := line.rstrip("\n").lstrip("\ufeff")).strip():
                    yield number, text
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
        raise UserError(f"{path} is cut short or damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise UserError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None
    stream: io.BufferedReader | gzip.GzipFile
    stream = gzip.open(path) if path.suffix == ".gz" else path.open("rb")  # noqa: SIM115
    start = stream.peek(3)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif start.startswith(codecs.BOM_UTF8):
        encoding = "utf-8"
    # Bad bytes pass as surrogates, so that the error can name their line.
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape")


def _check_line(line: str, place: str, encoding: str) -> None:
    if len(line) > MAX_LINE_LENGTH:
        raise UserError(
            f"{place}: the line is longer than {MAX_LINE_LENGTH:,} characters. "
            "Check that this is the right file."
        )
    if "\0" in line:
        raise UserError(
            f"{place}: NUL bytes, so this is binary or UTF-16 without a byte order mark. "
            "Save it as UTF-8 text."
        )
    try:
        line.encode()
    except UnicodeEncodeError:
        raise UserError(
            f"{place}: the text is not {encoding}. Save the file as UTF-8, "
            "for example with iconv -f cp1252 -t utf-8, or give import-corpus its --encoding."
        ) from None
