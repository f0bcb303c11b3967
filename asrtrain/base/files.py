"""Reading a user's text files, and writing files so that a reader sees all of one or none."""

import codecs
import fcntl
import gzip
import io
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from asrtrain.base.errors import UserError

MAX_LINE_LENGTH = 16_000_000
GZIP_MAGIC = b"\x1f\x8b"
_MAX_NAME_BYTES = 255
_UNDECODED = re.compile("[\ud800-\udfff]")
_NOT_IN = (
    "the text is not {}. Save the file as UTF-8, for example with iconv -f cp1252 -t utf-8, or "
    "give import-corpus its --encoding."
)


class NewerFormat(UserError):
    """A later release wrote this file. Unlike a damaged one, it must not be replaced."""


def fitted_name(stem: str, suffix: str) -> str:
    """A name that file systems allow. The end of a stem that is too long becomes a checksum."""
    if len(name := os.fsencode(stem + suffix)) <= _MAX_NAME_BYTES:
        return stem + suffix
    end = f"_{zlib.crc32(name):08x}{suffix}"
    return name[: _MAX_NAME_BYTES - len(os.fsencode(end))].decode(errors="ignore") + end


@contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename. With `durable` the file also survives a power cut."""
    if path.exists() and not path.is_file():  # /dev/stdout or a named pipe
        with path.open("wb") as stream:
            yield stream
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    # A fixed name, so that the next run overwrites what a killed one left.
    partial = path.with_name(fitted_name(f".{path.name}", ".partial"))
    try:
        with partial.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def filling_temporary_file() -> Iterator[None]:
    """Name the place in the error of a file that has no name."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or f"The temporary folder {tempfile.gettempdir()} (TMPDIR)"
        raise


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_write(path) as stream:
        stream.writelines(f"{line}\n".encode(errors="surrogateescape") for line in lines)


def copy_file(source: Path, destination: Path) -> None:
    with source.open("rb") as reader, atomic_write(destination) as writer:
        shutil.copyfileobj(reader, writer)


def write_json(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Write one of the project's own formats, marked with its kind and version."""
    document = {"format": f"asrtrain {kind}", "version": version, **content}
    write_lines(path, [json.dumps(document, indent=1, ensure_ascii=False, default=os.fspath)])


def read_json(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes().decode(errors="surrogateescape"))
    except OSError as error:
        raise UserError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or make it again.") from None
    return check_format(document, path, kind, newest_version)


def check_format(document: Any, path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    marked = isinstance(document, dict) and isinstance(document.get("version"), int)
    if not marked or document.get("format") != f"asrtrain {kind}":
        raise UserError(f"{path} is not an asrtrain {kind}. Check the path.")
    if document["version"] > newest_version:
        raise NewerFormat(
            f"{path} has format version {document['version']}, and this asrtrain reads up to "
            f"{newest_version}. Upgrade asrtrain."
        )
    return document


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keep other runs out of a directory. The lock ends with the process, however that ends."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"Another run is using {directory}. Wait for it to end, or name another directory."
            ) from None
        yield


def read_lines(
    path: Path, encoding: str = "utf-8", undecodable: list[int] | None = None
) -> Iterator[tuple[int, str]]:
    """Yield (line number, line) for each line that is not blank, without its line end.

    The file may be gzipped, whatever its name. A byte order mark overrides `encoding`. Given
    `undecodable`, a line that is not in the encoding is left out and its number is put there.
    """
    try:
        with path.open("rb") as file, _as_text(file, path, encoding) as stream:
            lines = iter(partial(stream.readline, MAX_LINE_LENGTH + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_LINE_LENGTH or "\0" in line or not line.isascii():
                    _check_line(line, f"{path}:{number}")
                    if _UNDECODED.search(line):
                        if undecodable is None:
                            raise UserError(f"{path}:{number}: {_NOT_IN.format(encoding)}")
                        undecodable.append(number)
                        continue
                # Files joined with cat keep their byte order marks.
                if (text := line.rstrip("\n").lstrip("\ufeff")).strip():
                    yield number, text
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
        raise UserError(f"{path} is cut short or damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _as_text(file: io.BufferedReader, path: Path, encoding: str) -> io.TextIOWrapper:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise UserError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None
    is_gzipped = path.suffix == ".gz" or file.peek(2).startswith(GZIP_MAGIC)
    stream: io.BufferedReader | gzip.GzipFile = gzip.GzipFile(fileobj=file) if is_gzipped else file
    start = stream.peek(3)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif start.startswith(codecs.BOM_UTF8):
        encoding = "utf-8"
    # Bad bytes pass as surrogates, so that the error can name their line.
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape")


def _check_line(line: str, place: str) -> None:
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
