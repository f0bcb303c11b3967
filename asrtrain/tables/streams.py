"""Kaldi's rxfilenames and wxfilenames: a file, `-`, `command |` and `| command`."""

import gzip
import io
import signal
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, cast

from asrtrain.base.errors import UserError
from asrtrain.base.files import atomic_write

Input = io.BufferedReader

_SHELL = ["bash", "-o", "pipefail", "-c"]  # so that a failure early in a pipeline shows
_ENDED_BY_CLOSED_PIPE = (-signal.SIGPIPE, 128 + signal.SIGPIPE)


def is_command(name: str) -> bool:
    return name.endswith("|")


def split_offset(name: str) -> tuple[str, int]:
    """`file:offset` as its two parts. A name with no offset starts at 0."""
    path, _, offset = name.rpartition(":")
    if path and offset.isascii() and offset.isdigit() and len(offset) < 19:
        return path, int(offset)
    return name, 0


def open_input(name: str) -> AbstractContextManager[Input]:
    if name == "-":
        return nullcontext(cast(Input, sys.stdin.buffer))
    if is_command(name):
        return reading_command(name[:-1])
    if name.startswith("|"):
        raise UserError(f"Cannot read from {name!r}. To read a command's output, end it with |.")
    path, offset = split_offset(name)
    return reading_file(Path(path), offset)


def open_output(name: str) -> AbstractContextManager[BinaryIO]:
    if name == "-":
        return _standard_output()
    if name.startswith("|"):
        return _writing_command(name[1:])
    if is_command(name):
        raise UserError(f"Cannot write to {name!r}. To write to a command, start it with |.")
    return writing_file(Path(name))


@contextmanager
def reading_file(path: Path | str, offset: int = 0) -> Iterator[Input]:
    """Open a file at an offset, gunzipping it if it is named *.gz."""
    try:
        with _open_file(str(path)) as stream:
            if offset:
                _seek(stream, path, offset)
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is cut short or damaged ({error}). Copy it again.") from None


def _seek(stream: Input, path: Path | str, offset: int) -> None:
    try:
        stream.seek(offset)
    except OSError:
        raise UserError(f"Cannot go to byte {offset} of {path}. Check the offset.") from None


def _open_file(path: str) -> Input:
    try:
        if path.endswith(".gz"):
            return io.BufferedReader(cast(io.RawIOBase, gzip.open(path)))
        return open(path, "rb")  # noqa: PTH123 (a Path for each utterance is slow)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UserError(f"Cannot read {path}: {reason}. Check the path.") from None


@contextmanager
def writing_file(path: Path, level: int = 4) -> Iterator[BinaryIO]:
    """Write a file atomically. One named *.gz is gzipped, with no name or time in its header."""
    with atomic_write(path) as stream:
        if path.suffix != ".gz":
            yield stream
            return
        with gzip.GzipFile("", "wb", level, stream, mtime=0) as zipped:
            yield cast(BinaryIO, zipped)


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    sys.stdout.flush()
    yield sys.stdout.buffer
    sys.stdout.buffer.flush()


@contextmanager
def reading_command(command: str) -> Iterator[Input]:
    """A command's output. Its failure is an error, unless a reader, such as `head`, had enough."""
    with subprocess.Popen([*_SHELL, command], stdout=subprocess.PIPE) as process:
        stream = cast(Input, process.stdout)
        try:
            yield stream
        except UserError:
            # If the output ended early, the command may know why.
            if not stream.peek(1) and process.wait() not in _ENDED_BY_CLOSED_PIPE:
                _check_status(process, command)
            raise
        stream.peek(1)  # a command that has no more to say must not die of our closing the pipe
        stream.close()
        if process.wait() not in _ENDED_BY_CLOSED_PIPE:
            _check_status(process, command)


@contextmanager
def _writing_command(command: str) -> Iterator[BinaryIO]:
    process = subprocess.Popen([*_SHELL, command], stdin=subprocess.PIPE)
    stream = cast(BinaryIO, process.stdin)
    try:
        yield stream
        stream.close()
    except BrokenPipeError:
        _check_status(process, command)
        raise UserError(
            f"The command `{command.strip()}` ended before it had read everything. "
            "Give a command that reads all of its input."
        ) from None
    finally:
        with suppress(BrokenPipeError):
            stream.close()
        process.wait()
    _check_status(process, command)


def _check_status(process: "subprocess.Popen[bytes]", command: str) -> None:
    if status := process.wait():
        raise UserError(
            f"The command `{command.strip()}` failed with status {status}. "
            "Run it by hand to see why."
        ) from None
