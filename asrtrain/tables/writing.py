"""Writing tables. A file appears only once all of it has been written."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Generic, Self, TypeVar

from asrtrain.base.errors import UserError, naming
from asrtrain.tables.codecs import Codec
from asrtrain.tables.objects import MAX_TOKEN_BYTES
from asrtrain.tables.scp import scp_lines, split_line
from asrtrain.tables.specifiers import parse_wspecifier
from asrtrain.tables.streams import open_input, open_output, split_offset, writing_file

log = logging.getLogger(__name__)

T = TypeVar("T")

_KEY = re.compile(rb"[^\0- \x7f]{1,%d}" % MAX_TOKEN_BYTES)


class ArchiveWriter(Generic[T]):
    def __init__(self, stream: BinaryIO, codec: Codec[T], binary: bool = True) -> None:
        self._stream = stream
        self._codec = codec
        self._binary = binary
        self._size = 0

    def write(self, key: str, value: T) -> int:
        """Append a value, and return the offset that an scp gives for it."""
        encoded_key = key.encode(errors="surrogateescape")
        if not _KEY.fullmatch(encoded_key):
            raise UserError(
                f"{key[:80]!r} cannot be a key. Give 1 to {MAX_TOKEN_BYTES} bytes with no spaces "
                "or control characters."
            )
        record = io.BytesIO()
        record.write(encoded_key + b" ")
        offset = self._size + record.tell()
        with naming(f"Key {key}"):
            self._codec.write(record, value, self._binary)
        self._size += record.tell()
        _write_all(self._stream, memoryview(record.getvalue()))
        return offset


def _write_all(stream: BinaryIO, data: memoryview) -> None:
    # Under python -u, standard output is unbuffered and may take only a part.
    while data:
        data = data[stream.write(data) :]


@contextmanager
def writing_archive(path: Path, codec: Codec[T]) -> Iterator[ArchiveWriter[T]]:
    """Write a binary archive to a file, whatever characters are in its name."""
    with writing_file(path) as stream:
        yield ArchiveWriter(stream, codec)


class TableWriter(Generic[T]):
    """A context manager that writes to a wspecifier."""

    def __init__(self, wspecifier: str, codec: Codec[T]) -> None:
        self._target = parse_wspecifier(wspecifier)
        self._codec = codec
        self._index: BinaryIO | None = None
        archive, scp = self._target.archive, self._target.scp
        if archive and scp and (archive == "-" or archive[0] == "|" or archive.endswith(".gz")):
            raise UserError(f"{wspecifier!r}: an scp can index only a plain file. Name one.")

    def __enter__(self) -> Self:
        archive, scp = self._target.archive, self._target.scp
        with ExitStack() as stack:
            if archive and scp:  # opened first, so that it appears after its archive
                self._index = stack.enter_context(open_output(scp))
            if archive:
                self._stream = stack.enter_context(open_output(archive))
                self._archive = ArchiveWriter(self._stream, self._codec, self._target.binary)
            elif scp:
                with open_input(scp) as stream:
                    self._destinations = dict(split_line(*line) for line in scp_lines(stream, scp))
            self._outputs = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._outputs.__exit__(*error)

    def write(self, key: str, value: T) -> None:
        if self._target.archive is None:
            self._write_alone(key, value)
            return
        offset = self._archive.write(key, value)
        if self._target.flush:
            self._stream.flush()
        if self._index is not None:
            line = f"{key} {self._target.archive}:{offset}\n"
            self._index.write(line.encode(errors="surrogateescape"))

    def _write_alone(self, key: str, value: T) -> None:
        if destination := self._destinations.get(key):
            if destination.endswith("]") or split_offset(destination)[0] != destination:
                raise UserError(
                    f"{self._target.scp} is the index of an archive, and {destination} cannot be "
                    "written. To make an archive with an index, give ark,scp:A.ark,A.scp."
                )
            with open_output(destination) as stream:
                self._codec.write(stream, value, self._target.binary)
        elif self._target.permissive:
            log.warning("Skipping %s, which is not in %s.", key, self._target.scp)
        else:
            raise UserError(
                f"{self._target.scp} does not say where to write {key}. "
                "To make an archive with an index, give ark,scp:A.ark,A.scp."
            )
