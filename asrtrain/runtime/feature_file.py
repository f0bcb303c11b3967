"""A recording's features, kept on disk once they grow large."""

import tempfile
from typing import Self

import numpy as np

from asrtrain.base.files import filling_temporary_file

_BYTES_IN_MEMORY = 32 << 20


class FeatureFile:
    """Rows that are first appended, and then read in slices."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._rows = self._dim = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with filling_temporary_file():
            self._file.close()

    def append(self, features: np.ndarray) -> None:
        self._rows, self._dim = self._rows + len(features), features.shape[1]
        with filling_temporary_file():
            self._file.write(features.astype(np.float32).tobytes())
            self._file.flush()

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, end, _ = rows.indices(self._rows)
        features = np.empty((end - start, self._dim), np.float32)
        self._file.seek(start * self._dim * features.itemsize)
        self._file.readinto(features)  # type: ignore[arg-type]
        return features
