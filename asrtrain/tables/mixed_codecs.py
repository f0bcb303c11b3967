"""Readers for tables that may hold either of two kinds of value, told apart by their bytes."""

import io

import numpy as np

from asrtrain.tables.codecs import INT_VECTOR, POSTERIOR, Posterior
from asrtrain.tables.objects import ObjectReader
from asrtrain.tables.plain import BINARY_MARK
from asrtrain.tables.streams import Input

_NUMBER_BYTES = 5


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


MATRIX_OR_VECTOR = _MatrixOrVector()
INT_VECTOR_OR_POSTERIOR = _IntVectorOrPosterior()
