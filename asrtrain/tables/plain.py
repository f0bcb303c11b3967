"""Plain binary matrices and vectors, through kaldiio. No other module imports it.

kaldiio's own entry points unpickle records, run shell commands and hide errors. So it never sees
a name or a file: only one record in memory, whose tag and length have been checked.
"""

import io
import struct

import numpy as np
from kaldiio import matio

BINARY_MARK = b"\0B"
DTYPES: dict[str, np.dtype] = {
    "FM": np.dtype("<f4"),
    "DM": np.dtype("<f8"),
    "FV": np.dtype("<f4"),
    "DV": np.dtype("<f8"),
}


def decode(tag: str, shape: tuple[int, ...], values: bytes) -> np.ndarray:
    """A writable array from a record's tag, shape and complete values."""
    if not __debug__:  # kaldiio reads inside assert statements, which python -O removes
        return np.frombuffer(values, DTYPES[tag]).reshape(shape).copy()
    sizes = (struct.pack("<bi", 4, size) for size in shape)
    record = b"".join([BINARY_MARK, tag.encode(), b" ", *sizes, values])
    return matio.read_matrix_or_vector(io.BytesIO(record)).copy()


def encode(array: np.ndarray) -> memoryview:
    """The record of a float32 or float64 matrix or vector, from its tag onwards."""
    record = io.BytesIO()
    matio.write_array(record, array)
    return memoryview(record.getvalue())[len(BINARY_MARK) :]
