"""A weighted transducer as flat arrays, and OpenFst's binary files."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.base.errors import UserError
from asrtrain.base.files import atomic_write

ARC = np.dtype([("ilabel", "<i4"), ("olabel", "<i4"), ("weight", "<f4"), ("nextstate", "<i4")])

_CONST_STATE = np.dtype(
    [("final", "<f4"), ("first_arc", "<u4"), ("num_arcs", "<u4"), ("epsilons", "<u4", 2)]
)
_FST_MAGIC = struct.pack("<i", 2125659606)
_HEADER_TAIL = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_HAS_SYMBOLS = (1, 2)
_IS_ALIGNED = 4
_EXPANDED_AND_MUTABLE = 3
_LONGEST_STRING = 1 << 16
_BLOCK_STATES = 1 << 16  # written at a time, so that a large graph is not held twice


@dataclass(frozen=True)
class ArrayFst:
    """An FST in the tropical semiring. State s has the arcs `arcs[offsets[s]:offsets[s + 1]]`.

    `finals` is infinite where a state is not final, and `start` is -1 if there are no states.
    """

    start: int
    finals: np.ndarray
    offsets: np.ndarray
    arcs: np.ndarray

    @classmethod
    def from_arcs(
        cls, start: int, finals: np.ndarray, sources: np.ndarray, arcs: np.ndarray
    ) -> "ArrayFst":
        """Arc i, an `ARC`, leaves `sources[i]`. Each state keeps its arcs in the order given."""
        sources = np.asarray(sources, np.int64)
        offsets = np.zeros(len(finals) + 1, np.int64)
        np.cumsum(np.bincount(sources, minlength=len(finals)), out=offsets[1:])
        ordered = np.asarray(arcs, ARC)[np.argsort(sources, kind="stable")]
        return cls(int(start), np.asarray(finals, np.float32), offsets, ordered)

    @property
    def num_states(self) -> int:
        return len(self.finals)

    def sources(self) -> np.ndarray:
        """The state that each arc leaves."""
        return np.repeat(np.arange(self.num_states, dtype=np.int32), np.diff(self.offsets))


class FstHeader(NamedTuple):
    layout: str
    arc_type: str
    aligned: bool
    start: int
    num_states: int  # -1 if the writer did not know it
    num_arcs: int


def read_header(stream: BinaryIO) -> FstHeader:
    """Read up to the first state, past any symbol tables. Raises ValueError on bad bytes."""
    if stream.read(4) != _FST_MAGIC:
        raise ValueError("it does not begin as a binary OpenFst file does")
    layout, arc_type = _read_string(stream), _read_string(stream)
    version, flags, _, start, num_states, num_arcs = _unpack(stream, _HEADER_TAIL.format)
    for flag in _HAS_SYMBOLS:
        if flags & flag:
            _skip_symbols(stream)
    aligned = layout == "const" and (version == 1 or bool(flags & _IS_ALIGNED))
    return FstHeader(layout, arc_type, aligned, start, num_states, num_arcs)


def vector_header(arc_type: str, start: int, num_states: int, num_arcs: int) -> bytes:
    names = (struct.pack("<i", len(name)) + name.encode() for name in ("vector", arc_type))
    tail = _HEADER_TAIL.pack(2, 0, _EXPANDED_AND_MUTABLE, start, num_states, num_arcs)
    return b"".join([_FST_MAGIC, *names, tail])


def read_fst(path: Path) -> ArrayFst:
    """Read a vector or const FST with standard arcs."""
    try:
        with path.open("rb") as stream:
            header = read_header(stream)
            if header.layout not in ("vector", "const") or header.arc_type != "standard":
                raise UserError(
                    f"{path} is a {header.layout!r} FST with {header.arc_type!r} arcs. Convert it "
                    "to a vector or const FST with standard arcs (fstconvert, fstmap)."
                )
            fst = (_read_const if header.layout == "const" else _read_vector)(stream, header)
        _check(fst)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise UserError(f"{path} is not a valid FST: {error}. Copy or make it again.") from None
    return fst


def write_fst(fst: ArrayFst, path: Path) -> None:
    """Write a vector FST: for each state its final weight, a 64-bit arc count and its arcs."""
    with atomic_write(path) as stream:
        stream.write(vector_header("standard", fst.start, fst.num_states, len(fst.arcs)))
        for first in range(0, fst.num_states, _BLOCK_STATES):
            finals = fst.finals[first : first + _BLOCK_STATES]
            offsets = fst.offsets[first : first + _BLOCK_STATES + 1]
            stream.write(_vector_body(finals, offsets, fst.arcs[offsets[0] : offsets[-1]]).data)


def _vector_body(finals: np.ndarray, offsets: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    heads = 3 * np.arange(len(finals)) + 4 * (offsets[:-1] - offsets[0])
    is_arc = np.ones(3 * len(finals) + 4 * len(arcs), bool)
    is_arc[heads] = is_arc[heads + 1] = is_arc[heads + 2] = False
    body = np.zeros(len(is_arc), "<i4")
    body[heads] = finals.view("<i4")
    body[heads + 1] = np.diff(offsets)
    body[is_arc] = np.ascontiguousarray(arcs).view("<i4")
    return body


def _unpack(stream: BinaryIO, layout: str) -> tuple[int, ...]:
    size = struct.calcsize(layout)
    if len(data := stream.read(size)) < size:
        raise ValueError("its header is cut short")
    return struct.unpack(layout, data)


def _read_string(stream: BinaryIO) -> str:
    (length,) = _unpack(stream, "<i")
    if not 0 <= length <= _LONGEST_STRING:
        raise ValueError("its header is damaged")
    return stream.read(length).decode(errors="replace")


def _skip_symbols(stream: BinaryIO) -> None:
    _unpack(stream, "<i")
    _read_string(stream)
    _, size = _unpack(stream, "<qq")
    for _ in range(size):
        _read_string(stream)
        _unpack(stream, "<q")


def _read_const(stream: BinaryIO, header: FstHeader) -> ArrayFst:
    states = _read_array(stream, _CONST_STATE, header.num_states, header.aligned)
    arcs = _read_array(stream, ARC, header.num_arcs, header.aligned)
    offsets = np.append(states["first_arc"].astype(np.int64), len(arcs))
    if offsets[0] != 0 or not np.array_equal(np.diff(offsets), states["num_arcs"]):
        raise ValueError("its arc counts do not add up")
    return ArrayFst(header.start, states["final"].copy(), offsets, arcs)


def _read_array(stream: BinaryIO, dtype: np.dtype, count: int, aligned: bool) -> np.ndarray:
    position = stream.tell() + (-stream.tell() % 16 if aligned else 0)
    if not 0 <= count * dtype.itemsize <= stream.seek(0, 2) - position:
        raise ValueError("it is cut short")
    stream.seek(position)
    return np.fromfile(stream, dtype, count)


def _read_vector(stream: BinaryIO, header: FstHeader) -> ArrayFst:
    body = np.fromfile(stream, "<i4")
    most_states = len(body) // 3
    room = most_states if header.num_states == -1 else max(0, min(header.num_states, most_states))
    finals, offsets = np.empty(room, np.int32), np.zeros(room + 1, np.int64)
    found = _gather_arcs(body, finals, offsets)
    if found < 0 or header.num_states not in (-1, found):
        raise ValueError("it is cut short or its counts are damaged")
    body.resize(4 * offsets[found], refcheck=False)  # frees the room that the states took
    arcs = body.view(ARC)
    return ArrayFst(header.start, finals[:found].view(np.float32), offsets[: found + 1], arcs)


@kernel
def _gather_arcs(body: np.ndarray, finals: np.ndarray, offsets: np.ndarray) -> int:
    """Move all arcs to the front of `body`. Returns the number of states, or -1 if it is bad."""
    read = written = state = 0
    while state < len(finals) and read + 3 <= len(body):
        finals[state], count = body[read], body[read + 1]
        if count < 0 or body[read + 2] != 0 or read + 3 + 4 * count > len(body):
            return -1
        for i in range(4 * count):
            body[written + i] = body[read + 3 + i]
        read += 3 + 4 * count
        written += 4 * count
        state += 1
        offsets[state] = written // 4
    return state if read == len(body) else -1


def _check(fst: ArrayFst) -> None:
    """The kernels index with these values unchecked."""
    if not -1 <= fst.start < fst.num_states:
        raise ValueError(f"its start state {fst.start} does not exist")
    arcs = fst.arcs
    if len(arcs) and not 0 <= arcs["nextstate"].min() <= arcs["nextstate"].max() < fst.num_states:
        raise ValueError("an arc leads to a state that does not exist")
    if min(arcs["ilabel"].min(initial=0), arcs["olabel"].min(initial=0)) < 0:
        raise ValueError("an arc has a negative label")
    if not ((arcs["weight"] > -np.inf).all() and (fst.finals > -np.inf).all()):
        raise ValueError("a weight is NaN or minus infinity")
