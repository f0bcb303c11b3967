"""Kaldi's binary compact lattices: vector FSTs whose weights are two costs and a string."""

import graphlib
import math
import struct
from typing import BinaryIO

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.graph.fst_arrays import read_header, vector_header
from asrtrain.lattice.lattice import LATTICE_ARC, Lattice
from asrtrain.tables.codecs import Codec
from asrtrain.tables.streams import Input

_ARC_TYPE = "compactlattice44"
_WEIGHT = struct.Struct("<ffi")  # graph cost, acoustic cost, number of labels
_COUNT, _WORDS, _TARGET = struct.Struct("<q"), struct.Struct("<ii"), struct.Struct("<i")
_NOT_FINAL = _WEIGHT.pack(math.inf, math.inf, 0)
_MAX_LABELS = 1 << 24

_ArcRow = tuple[int, int, int, float, float, np.ndarray]  # a LATTICE_ARC and its labels


class _LatticeCodec:
    """None is the empty lattice, which Kaldi writes where no path is left."""

    def read(self, stream: Input, place: str) -> Lattice | None:
        try:
            header = read_header(stream)
            if (header.layout, header.arc_type) != ("vector", _ARC_TYPE):
                raise ValueError(f"its arcs are of type {header.arc_type!r}")
            end = header.num_states
            if (header.start, end) == (-1, 0):
                return None
            rows = [row for state in range(end) for row in _read_state(stream, state, end)]
            return _connect(rows, header.start, end)
        except (ValueError, struct.error) as error:
            reason = "it is cut short" if isinstance(error, struct.error) else error.args[0]
            raise UserError(
                f"{place}: not a valid binary compact lattice: {reason}. Decode again, or convert "
                "a lattice of Kaldi's with lattice-copy."
            ) from None

    def write(self, stream: BinaryIO, value: Lattice | None, binary: bool) -> None:
        assert value is not None
        if not binary:
            raise UserError("lattices are written in binary only. Remove the flag t.")
        end = value.num_states - 1
        finals = [_NOT_FINAL] * end
        arcs: list[list[bytes]] = [[] for _ in range(end)]
        for row, labels in zip(value.arcs.tolist(), value.labels, strict=True):
            source, target, word, graph, acoustic = row
            weight = _WEIGHT.pack(graph, acoustic, len(labels)) + labels.tobytes()
            if target == end:
                finals[source] = weight
            else:
                arcs[source].append(_WORDS.pack(word, word) + weight + _TARGET.pack(target))
        stream.write(vector_header(_ARC_TYPE, 0, end, sum(map(len, arcs))))
        for final, leaving in zip(finals, arcs, strict=True):
            stream.write(b"".join([final, _COUNT.pack(len(leaving)), *leaving]))


def _read_state(stream: Input, state: int, end: int) -> list[_ArcRow]:
    """Its final weight becomes an arc to `end`. Arcs that can never be taken are left out."""
    rows = [(state, end, 0, *_read_weight(stream))]
    for _ in range(*_COUNT.unpack(stream.read(_COUNT.size))):
        _, word = _WORDS.unpack(stream.read(_WORDS.size))
        weight = _read_weight(stream)
        (target,) = _TARGET.unpack(stream.read(_TARGET.size))
        if not 0 <= target < end or word < 0:
            raise ValueError("an arc has a state or word that does not exist")
        rows.append((state, target, word, *weight))
    return [row for row in rows if row[3] + row[4] < math.inf]


def _read_weight(stream: Input) -> tuple[float, float, np.ndarray]:
    graph, acoustic, length = _WEIGHT.unpack(stream.read(_WEIGHT.size))
    if not (0 <= length <= _MAX_LABELS and graph + acoustic > -math.inf):
        raise ValueError("a weight is damaged")
    if len(labels := stream.read(4 * length)) < 4 * length:
        raise ValueError("it is cut short")
    return graph, acoustic, np.frombuffer(labels, "<i4")


def _connect(rows: list[_ArcRow], start: int, end: int) -> Lattice:
    """Number the states in topological order, and drop those that are on no complete path."""
    if any(source >= target for source, target, *_ in rows):
        rank = _topological_ranks(rows)
        rows = sorted(rows, key=lambda row: rank[row[0]])
    reached, ending = {start}, {end}
    for early, late in zip(rows, reversed(rows), strict=True):
        if early[0] in reached:
            reached.add(early[1])
        if late[1] in ending:
            ending.add(late[0])
    rows = [row for row in rows if row[0] in reached and row[1] in ending]
    if not rows:
        raise ValueError("it has no complete path")
    states = dict.fromkeys([*(row[0] for row in rows), end])
    number = {state: i for i, state in enumerate(states)}
    arcs = np.array([(number[row[0]], number[row[1]], *row[2:5]) for row in rows], LATTICE_ARC)
    return Lattice(len(number), arcs, [row[5] for row in rows])


def _topological_ranks(rows: list[_ArcRow]) -> dict[int, int]:
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for source, target, *_ in rows:
        sorter.add(target, source)
    try:
        return {state: rank for rank, state in enumerate(sorter.static_order())}
    except graphlib.CycleError:
        raise ValueError("it has a cycle") from None


LATTICE: Codec[Lattice | None] = _LatticeCodec()
