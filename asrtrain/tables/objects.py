"""Kaldi's objects: tokens, numbers, vectors and matrices, in binary or as text."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from asrtrain.base.errors import UserError
from asrtrain.tables import plain
from asrtrain.tables.plain import BINARY_MARK
from asrtrain.tables.streams import Input, reading_file, writing_file

MAX_VALUES = 1 << 30
MAX_TOKEN_BYTES = 4096
MAX_TEXT_BYTES = 1 << 30

_SPACE = re.compile(rb"\s")
NOT_SPACE = re.compile(rb"\S")
_END_OF_BRACKETS = re.compile(rb"[\]\0]")
_END_OF_LINE = re.compile(rb"[\n\0]")
_COMPRESSED_TAGS = ("CM", "CM2", "CM3")
_PIECE_BYTES = 16 << 20


def read_until(stream: Input, end: re.Pattern[bytes], limit: int) -> bytes:
    """Read up to a byte that matches, or the end of the stream, or a little past the limit."""
    text = bytearray()
    while len(text) <= limit and (buffered := stream.peek(1)):
        found = end.search(buffered)
        text += stream.read(found.start() if found else len(buffered))
        if found:
            break
    return bytes(text)


class ObjectReader:
    """Reads the parts of one object. `name` is the place that errors give."""

    def __init__(self, stream: Input, name: str) -> None:
        self.name = name
        self._stream = stream
        self._peeked: str | None = None
        self.binary = stream.peek(1).startswith(b"\0")
        if self.binary and self.raw(2) != BINARY_MARK:
            raise self.error("a NUL byte does not start Kaldi's binary mark")

    def error(self, fault: str) -> UserError:
        return UserError(
            f"{self.name}: {fault}. Check that it is the right kind of file, or make it again."
        )

    def raw(self, size: int) -> bytes:
        """Exactly `size` bytes, read in pieces so that a false size allocates little."""
        pieces = []
        for start in range(0, size, _PIECE_BYTES):
            wanted = min(_PIECE_BYTES, size - start)
            pieces.append(self._stream.read(wanted))
            if len(pieces[-1]) < wanted:
                raise self.error("the data is cut short")
        return b"".join(pieces)

    def line(self) -> bytes:
        """The rest of a line of text."""
        text = read_until(self._stream, _END_OF_LINE, MAX_TEXT_BYTES)
        if self._stream.read(1) not in (b"\n", b""):
            raise self.error("the line is not text, or is too long")
        return text

    def peek_token(self) -> str:
        """The next token, left to be read. It is empty at the end of the stream."""
        if self._peeked is None:
            read_until(self._stream, NOT_SPACE, MAX_TEXT_BYTES)
            token = read_until(self._stream, _SPACE, MAX_TOKEN_BYTES)
            if self.binary:
                self._stream.read(1)
            self._peeked = token.decode(errors="replace")
        return self._peeked

    def token(self) -> str:
        token, self._peeked = self.peek_token(), None
        if not token:
            raise self.error("the data is cut short")
        return token

    def expect(self, wanted: str) -> None:
        if (found := self.token()) != wanted:
            raise self._unexpected(wanted, found)

    def int32(self) -> int:
        return self._binary_integer(4, "<bi") if self.binary else self._text_integer(np.int32)

    def uint32(self) -> int:
        return self._binary_integer(-4, "<bI") if self.binary else self._text_integer(np.uint32)

    def float32(self) -> float:
        """A real number. As in Kaldi, it may have been stored in either precision."""
        if not self.binary:
            return float(self.numbers([self.token().encode()], np.float32)[0])
        size = self.raw(1)[0]
        if size not in (4, 8):
            raise self.error("expected a binary real number")
        return struct.unpack("<f" if size == 4 else "<d", self.raw(size))[0]

    def sizes(self, *sizes: int) -> tuple[int, ...]:
        """Check the dimensions in a header before anything is allocated for them."""
        if min(sizes) < 0 or math.prod(sizes) > MAX_VALUES:
            shape = " x ".join(map(str, sizes))
            raise self.error(f"a size of {shape} is outside the limit of {MAX_VALUES:,} values")
        return sizes if min(sizes) else (0,) * len(sizes)

    def int_vector(self) -> np.ndarray:
        """A packed vector, as models hold. Archives use another form: see `codecs.INT_VECTOR`."""
        if not self.binary:
            return self.numbers(self._bracketed().split(), np.int32)
        (length,) = self.sizes(self.int32())
        return np.frombuffer(self.raw(4 * length), "<i4").copy()

    def vector(self, text_dtype: DTypeLike = np.float32) -> np.ndarray:
        """A binary vector keeps the precision that it was stored in."""
        if not self.binary:
            return self.numbers(self._bracketed().split(), text_dtype)
        if (tag := self.token()) not in ("FV", "DV"):
            raise self._unexpected("a vector", tag)
        return self._plain(tag, self.sizes(self.int32()))

    def matrix(self, text_dtype: DTypeLike = np.float32) -> np.ndarray:
        """A plain binary matrix keeps its precision, and a compressed one becomes float32."""
        if not self.binary:
            return self._text_matrix(text_dtype)
        tag, shape, value_range = self._matrix_header()
        if value_range is None:
            return self._plain(tag, shape)
        if not shape[0]:
            self._skip_stray_zeros()
            return np.zeros(shape, np.float32)
        from asrtrain.tables import compression  # numba is slow to import

        payload = self.raw(compression.payload_size(tag, *shape))
        return compression.expand(tag, value_range, shape, payload)

    def matrix_shape(self) -> tuple[int, ...]:
        """Of a binary matrix this reads the header alone."""
        return self._matrix_header()[1] if self.binary else self.matrix().shape

    def numbers(self, words: Sequence[bytes], dtype: DTypeLike) -> np.ndarray:
        integers = np.issubdtype(dtype, np.integer)
        try:
            with np.errstate(over="ignore"):
                return np.array(list(map(int if integers else float, words)), dtype)
        except (ValueError, OverflowError) as error:
            wanted = "32-bit integers" if integers else "numbers"
            raise self.error(f"expected {wanted} ({str(error)[:80]})") from None

    def _unexpected(self, wanted: str, found: str) -> UserError:
        return self.error(f"expected {wanted} and found {found[:20]!r}")

    def _binary_integer(self, size_byte: int, layout: str) -> int:
        size, value = struct.unpack(layout, self.raw(5))
        if size != size_byte:
            raise self.error("expected a binary integer")
        return value

    def _text_integer(self, dtype: DTypeLike) -> int:
        return int(self.numbers([self.token().encode()], dtype)[0])

    def _matrix_header(self) -> tuple[str, tuple[int, ...], tuple[float, float] | None]:
        tag = self.token()
        if tag in ("FM", "DM"):
            return tag, self.sizes(self.int32(), self.int32()), None
        if tag not in _COMPRESSED_TAGS:
            raise self._unexpected("a matrix", tag)
        low, span, rows, columns = struct.unpack("<ffii", self.raw(16))
        return tag, self.sizes(rows, columns), (low, span)

    def _plain(self, tag: str, shape: tuple[int, ...]) -> np.ndarray:
        return plain.decode(tag, shape, self.raw(math.prod(shape) * plain.DTYPES[tag].itemsize))

    def _skip_stray_zeros(self) -> None:
        # Kaldi writes four bytes too many for an empty compressed matrix.
        if self._stream.peek(1).startswith(b"\0"):
            self.raw(4)

    def _bracketed(self) -> bytes:
        start = self.token()
        if not start.startswith("["):
            raise self._unexpected("[ or Kaldi's binary mark", start)
        if start.endswith("]"):
            return start[1:-1].encode()
        text = read_until(self._stream, _END_OF_BRACKETS, MAX_TEXT_BYTES)
        if self._stream.read(1) != b"]":
            raise self.error("the text is cut short before its closing ]")
        return start[1:].encode() + text

    def _text_matrix(self, dtype: DTypeLike) -> np.ndarray:
        lines = self._bracketed().replace(b";", b"\n").splitlines()
        rows = [self.numbers(words, dtype) for line in lines if (words := line.split())]
        if len({len(row) for row in rows}) > 1:
            raise self.error("the rows of the matrix differ in length")
        return np.stack(rows) if rows else np.zeros((0, 0), dtype)


class ObjectWriter:
    """Writes one object in binary, starting with the binary mark."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        stream.write(BINARY_MARK)

    def token(self, token: str) -> None:
        self._stream.write(f"{token} ".encode())

    def int32(self, value: int) -> None:
        self._stream.write(struct.pack("<bi", 4, value))

    def uint32(self, value: int) -> None:
        self._stream.write(struct.pack("<bI", -4, value))

    def float32(self, value: float) -> None:
        self._stream.write(struct.pack("<bf", 4, value))

    def int_vector(self, values: ArrayLike) -> None:
        packed = np.asarray(values, "<i4")
        self.int32(len(packed))
        self._stream.write(packed.tobytes())

    def vector(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> None:
        self._stream.write(plain.encode(np.asarray(values, dtype)))

    def matrix(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> None:
        matrix = np.asarray(values, dtype)
        # Kaldi refuses a matrix with columns but no rows.
        self._stream.write(plain.encode(matrix if matrix.size else matrix.reshape(0, 0)))


@contextmanager
def reading_object(path: Path) -> Iterator[ObjectReader]:
    with reading_file(path) as stream:
        yield ObjectReader(stream, str(path))


@contextmanager
def writing_object(path: Path) -> Iterator[ObjectWriter]:
    with writing_file(path) as stream:
        yield ObjectWriter(stream)
