"""The kinds of value that a table can hold, in binary and as text: Kaldi's Holders."""

import io
import itertools
import re
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, Protocol, TypeVar

import numpy as np

from asrtrain.tables.objects import ObjectReader, ObjectWriter
from asrtrain.tables.plain import BINARY_MARK
from asrtrain.tables.streams import Input

T = TypeVar("T")

T_co = TypeVar("T_co", covariant=True)

_SIZED_INT = np.dtype([("size", "i1"), ("value", "<i4")])  # archives prefix each number's size
_BRACKETED = re.compile(rb"\[([^\[\]]*)\]")

_NUMBER_BYTES = 5


class Reader(Protocol[T_co]):
    def read(self, stream: Input, place: str) -> T_co:
        """Read one value, in binary or as text. Errors start with `place`."""


class Codec(Reader[T], Protocol[T]):
    def write(self, stream: BinaryIO, value: T, binary: bool) -> None: ...


class Posterior(NamedTuple):
    """Kaldi's Posterior. Frame t has the slice offsets[t]:offsets[t + 1] of ids and weights."""

    offsets: np.ndarray
    ids: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class MatrixCodec:
    """Reads any matrix as `dtype`. A compression method, numbered as Kaldi's, affects writing."""

    dtype: type[np.floating] = np.float32
    compression_method: int | None = None

    def read(self, stream: Input, place: str) -> np.ndarray:
        return _as_type(ObjectReader(stream, place).matrix(self.dtype), self.dtype)

    def write(self, stream: BinaryIO, value: np.ndarray, binary: bool) -> None:
        if not binary:
            rows = "".join(f"\n  {_numbers_text(row)} " for row in np.asarray(value, self.dtype))
            stream.write(f" [{rows or ' '}]\n".encode())
        elif self.compression_method is None or not value.size:
            ObjectWriter(stream).matrix(value, self.dtype)
        else:
            from asrtrain.tables.compression import compress  # numba is slow to import

            stream.write(BINARY_MARK + compress(value, self.compression_method))


class _VectorReader:
    def read(self, stream: Input, place: str) -> np.ndarray:
        return _as_type(ObjectReader(stream, place).vector(), np.float32)


class _IntCodec:
    def read(self, stream: Input, place: str) -> int:
        return ObjectReader(stream, place).int32()

    def write(self, stream: BinaryIO, value: int, binary: bool) -> None:
        if binary:
            ObjectWriter(stream).int32(value)
        else:
            stream.write(f"{value}\n".encode())


class _IntVectorCodec:
    def read(self, stream: Input, place: str) -> np.ndarray:
        reader = ObjectReader(stream, place)
        if not reader.binary:
            return reader.numbers(reader.line().split(), np.int32)
        (length,) = reader.sizes(reader.int32())
        return _unsized(reader, reader.raw(length * _SIZED_INT.itemsize))

    def write(self, stream: BinaryIO, value: np.ndarray, binary: bool) -> None:
        integers = np.asarray(value, np.int32)
        if binary:
            ObjectWriter(stream).int32(len(integers))
            records = np.empty(len(integers), _SIZED_INT)
            records["size"], records["value"] = 4, integers
            stream.write(records.tobytes())
        else:
            stream.write("".join([*(f"{number} " for number in integers.tolist()), "\n"]).encode())


class _PosteriorReader:
    def read(self, stream: Input, place: str) -> Posterior:
        reader = ObjectReader(stream, place)
        counts, ids, weights = (self._read_binary if reader.binary else self._read_text)(reader)
        return Posterior(np.cumsum([0, *counts], dtype=np.int64), ids, weights)

    @staticmethod
    def _read_binary(reader: ObjectReader) -> tuple[list[int], np.ndarray, np.ndarray]:
        counts: list[int] = []
        pairs = []
        for _ in range(*reader.sizes(reader.int32())):
            counts.append(*reader.sizes(reader.int32()))
            pairs.append(reader.raw(2 * counts[-1] * _SIZED_INT.itemsize))
        numbers = _unsized(reader, b"".join(pairs))
        return counts, numbers[0::2].copy(), numbers[1::2].copy().view(np.float32)

    @staticmethod
    def _read_text(reader: ObjectReader) -> tuple[list[int], np.ndarray, np.ndarray]:
        line = reader.line()
        frames = [frame.split() for frame in _BRACKETED.findall(line)]
        if _BRACKETED.sub(b"", line).strip() or any(len(frame) % 2 for frame in frames):
            raise reader.error("expected posteriors, as [ id weight ... ] for each frame")
        words = list(itertools.chain.from_iterable(frames))
        ids = reader.numbers(words[0::2], np.int32)
        return [len(frame) // 2 for frame in frames], ids, reader.numbers(words[1::2], np.float32)


def _as_type(array: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def _numbers_text(row: np.ndarray) -> str:
    """With enough digits to give back the same numbers."""
    layout = "%.9g" if row.dtype == np.float32 else "%.17g"
    return " ".join([layout] * len(row)) % tuple(row.tolist())


def _unsized(reader: ObjectReader, data: bytes) -> np.ndarray:
    records = np.frombuffer(data, _SIZED_INT)
    if (records["size"] != 4).any():
        raise reader.error("expected a list of 4-byte numbers")
    return records["value"].astype(np.int32)


class _MatrixOrVector:
    """Gives a vector as a matrix of one row."""

    def read(self, stream: Input, place: str) -> np.ndarray:
        reader = ObjectReader(stream, place)
        is_vector = reader.binary and reader.peek_token() in ("FV", "DV")
        return reader.vector()[None] if is_vector else reader.matrix()


class _IntVectorOrPosterior:
    def read(self, stream: Input, place: str) -> np.ndarray | Posterior:
        reader = ObjectReader(stream, place)
        if reader.binary:
            # Both are a count and then numbers. Only posteriors have more numbers than the count.
            numbers = _all_sized_numbers(stream)
            count = int.from_bytes(numbers[1:_NUMBER_BYTES], "little")
            content, soft = BINARY_MARK + numbers, len(numbers) > (count + 1) * _NUMBER_BYTES
        else:
            content = reader.line()
            soft = b"[" in content
        copy: Input = io.BufferedReader(io.BytesIO(content))
        return POSTERIOR.read(copy, place) if soft else INT_VECTOR.read(copy, place)


def _all_sized_numbers(stream: Input) -> bytes:
    """Read while the size byte 4 recurs. The next key cannot start with that byte."""
    numbers = bytearray()
    while (sizes := stream.peek(1)[::_NUMBER_BYTES]).startswith(b"\4"):
        numbers += stream.read((len(sizes) - len(sizes.lstrip(b"\4"))) * _NUMBER_BYTES)
    return bytes(numbers)


MATRIX = MatrixCodec()
DOUBLE_MATRIX = MatrixCodec(np.float64)
VECTOR: Reader[np.ndarray] = _VectorReader()
INT: Codec[int] = _IntCodec()
INT_VECTOR: Codec[np.ndarray] = _IntVectorCodec()
POSTERIOR: Reader[Posterior] = _PosteriorReader()
# For tables that may hold either of two kinds of value, told apart by their bytes.
MATRIX_OR_VECTOR = _MatrixOrVector()
INT_VECTOR_OR_POSTERIOR = _IntVectorOrPosterior()
