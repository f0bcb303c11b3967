"""Random access to a table that can only be read in order, without holding it in memory."""

import hashlib
import math
import os
import tempfile
import weakref

import numpy as np
from numpy.typing import DTypeLike

from asrtrain.base.files import filling_temporary_file


class ArrayStore:
    """Arrays by key in a temporary file, which has no name and so cannot be left behind."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # A full disk would fail a last flush.
        self._index: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._digest = 0

    def add(self, key: str, array: np.ndarray) -> None:
        content = array.astype(self._dtype).tobytes()
        self._index[key] = (self._file.tell(), array.shape)
        with filling_temporary_file():
            self._file.write(content)
            self._file.flush()
        digest = hashlib.sha256(key.encode(errors="surrogateescape") + content).digest()
        self._digest ^= int.from_bytes(digest[:8])

    def __contains__(self, key: str) -> bool:
        return key in self._index

    def shape(self, key: str) -> tuple[int, ...]:
        return self._index[key][1]

    def read(self, key: str) -> np.ndarray:
        """The array under `key`. Safe to call from several threads."""
        offset, shape = self._index[key]
        size = math.prod(shape) * self._dtype.itemsize
        content = os.pread(self._file.fileno(), size, offset)
        return np.frombuffer(content, self._dtype).reshape(shape)

    @property
    def fingerprint(self) -> str:
        """A digest of the content, whatever the order in which it was added."""
        return f"{self._digest:016x}"
