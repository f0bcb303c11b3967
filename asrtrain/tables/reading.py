"""Reading tables from start to end, as Kaldi's SequentialTableReader."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from asrtrain.base.errors import UserError
from asrtrain.tables.codecs import Reader
from asrtrain.tables.objects import MAX_TEXT_BYTES, MAX_TOKEN_BYTES, NOT_SPACE, read_until
from asrtrain.tables.scp import parse_line, scp_lines
from asrtrain.tables.specifiers import parse_rspecifier
from asrtrain.tables.streams import Input, open_input, reading_file

log = logging.getLogger(__name__)

T = TypeVar("T")

_END_OF_KEY = re.compile(rb"[\0- \x7f]")
_NO_KEY = re.compile(rb"\0B(?:[FD][MV]|CM[23]?) |\[\s+[-\d]")


def read_table(rspecifier: str, codec: Reader[T]) -> Iterator[tuple[str, T]]:
    """Yield (key, value). With the flag `p`, what cannot be read draws a warning, not an error."""
    kind, name, permissive = parse_rspecifier(rspecifier)
    title = "standard input" if name == "-" else name
    read = _archive_items if kind == "ark" else _scp_items
    with open_input(name) as stream:
        yield from read(stream, title, codec, permissive)


def read_archive(path: Path, codec: Reader[T]) -> Iterator[tuple[str, T]]:
    """Yield (key, value) from a file, whatever characters are in its name."""
    with reading_file(path) as stream:
        yield from _archive_items(stream, str(path), codec, permissive=False)


def _archive_items(
    stream: Input, name: str, codec: Reader[T], permissive: bool
) -> Iterator[tuple[str, T]]:
    key = None
    try:
        while (key := _read_key(stream, name, key)) is not None:
            yield key, codec.read(stream, f"{name}, key {key}")
    except UserError as error:
        if not permissive:
            raise
        log.warning("Skipping the rest of the archive. %s", error)


def _read_key(stream: Input, name: str, previous: str | None) -> str | None:
    read_until(stream, NOT_SPACE, MAX_TEXT_BYTES)
    if previous is None and _NO_KEY.match(stream.peek(1)):
        raise UserError(
            f"{name} holds one matrix or vector without a key, so it is not an archive. "
            "List it in an scp, with a line of a key and this path, and give scp: in place of ark:."
        )
    key = read_until(stream, _END_OF_KEY, MAX_TOKEN_BYTES)
    separator = stream.peek(1)[:1]
    if not key and not separator:
        return None
    if separator in (b" ", b"\t"):
        stream.read(1)
    # A line end stays unread: in a text archive it is the whole of an empty vector.
    if not separator.isspace() or len(key) > MAX_TOKEN_BYTES or not stream.peek(1):
        where = "at its start" if previous is None else f"after the key {previous}"
        raise UserError(
            f"{name} is cut short or is not an archive {where}. Check the path, or make it again."
        )
    return key.decode("utf-8-sig", errors="surrogateescape")


def _scp_items(
    stream: Input, name: str, codec: Reader[T], permissive: bool
) -> Iterator[tuple[str, T]]:
    for line, place in scp_lines(stream, name):
        entry = parse_line(line, place)
        try:
            yield entry.key, entry.read(codec)
        except UserError as error:
            if not permissive:
                raise UserError(f"{place}: {error}") from None
            log.warning("Skipping %s. %s", place, error)
