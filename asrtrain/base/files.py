"""Writing files so that a reader sees all of one or none of it."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from asrtrain.base.errors import UserError


class NewerFormat(UserError):
    """A later release wrote this file. Unlike a damaged one, it must not be replaced."""


@contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename. With `durable` the file also survives a power cut."""
    if path.exists() and not path.is_file():  # /dev/stdout or a named pipe
        with path.open("wb") as stream:
            yield stream
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    # A fixed name, so that the next run overwrites what a killed one left.
    partial = path.with_name(f".{path.name}.partial")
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
