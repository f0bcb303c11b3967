"""A small table for each codec, with the values that tend to break readers."""

import itertools
import struct

import numpy as np

from asrtrain.tables.codecs import DOUBLE_MATRIX, INT_VECTOR, MATRIX, POSTERIOR, VECTOR, Posterior
from asrtrain.tables.objects import ObjectWriter
from asrtrain.tables.writing import TableWriter

_FRAMES = np.random.default_rng(0).normal(size=(10, 3))

SAMPLES = {
    MATRIX: {"a": np.float32(_FRAMES), "empty": np.zeros((0, 0)), "é-1": np.float32([[1e-5]])},
    DOUBLE_MATRIX: {"a": _FRAMES},
    VECTOR: {"a": np.float32([0, 0.5]), "b": np.float32([1e-5]), "empty": np.float32([])},
    INT_VECTOR: {"1": np.int32([]), "2": np.int32([-(2**31), 2**31 - 1]), "b": np.int32([7])},
    POSTERIOR: {
        "a": Posterior(np.array([0, 2, 2, 3, 3]), np.int32([4, 0, 9]), np.float32([0.3, 0.7, 1])),
        "empty": Posterior(np.array([0]), np.int32([]), np.float32([])),
        "z": Posterior(np.array([0, 1]), np.int32([1]), np.float32([1e-8])),
    },
}


class VectorWriter:
    def write(self, stream, value, binary):
        if binary:
            ObjectWriter(stream).vector(value)
        else:
            stream.write(f" [ {' '.join(f'{x:.9g}' for x in np.float32(value))} ]\n".encode())


class PosteriorWriter:
    def write(self, stream, value, binary):
        pairs = list(zip(value.ids, np.float32(value.weights), strict=True))
        frames = [pairs[start:end] for start, end in itertools.pairwise(value.offsets)]
        if binary:
            writer = ObjectWriter(stream)
            writer.int32(len(frames))
            for frame in frames:
                writer.int32(len(frame))
                stream.write(b"".join(struct.pack("<bibf", 4, i, 4, w) for i, w in frame))
        else:
            texts = ("".join(f"{i} {w:.9g} " for i, w in frame) for frame in frames)
            stream.write(("".join(f"[ {text}] " for text in texts) + "\n").encode())


# The package only reads these kinds.
WRITERS = {VECTOR: VectorWriter(), POSTERIOR: PosteriorWriter()}


def write(wspecifier, codec, table):
    with TableWriter(wspecifier, WRITERS.get(codec, codec)) as writer:
        for key, value in table.items():
            writer.write(key, value)


def assert_same(found, expected, tolerance=0):
    assert list(found) == list(expected)
    for key, value in expected.items():
        several = isinstance(value, Posterior)
        for got, wanted in (
            zip(found[key], value, strict=True) if several else [(found[key], value)]
        ):
            assert got.shape == wanted.shape, key
            np.testing.assert_allclose(got, wanted, tolerance and 1e-6, tolerance, err_msg=key)
