"""The decision tree that gives each state of a phone in context its pdf."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.hmm.topology import Topology
from asrtrain.tables.objects import ObjectReader, ObjectWriter, reading_object, writing_object

# A node's key is this, or a position in the window of phones.
PDF_CLASS = -1


class Split(NamedTuple):
    """Asks whether the key's value is among `values`."""

    key: int
    values: frozenset[int]
    yes: "Node"
    no: "Node"


class Table(NamedTuple):
    """Has a child for each of the key's values."""

    key: int
    children: tuple["Node", ...]


# A leaf is its pdf id, and None is a context that has no pdf.
Node = Split | Table | int | None


@dataclass(frozen=True)
class Tree:
    """In a window, phone 0 stands for whatever lies beyond the ends of the utterance."""

    context_width: int
    central_position: int
    root: Node

    @cached_property
    def num_pdfs(self) -> int:
        return 1 + max(self._leaves({}), default=-1)

    def pdf(self, phone_window: Sequence[int], pdf_class: int) -> int:
        node = self.root
        while isinstance(node, tuple):
            node = _child(node, pdf_class if node.key == PDF_CLASS else phone_window[node.key])
        if node is None:
            raise UserError(
                f"The tree has no pdf for class {pdf_class} of the phones {list(phone_window)}. "
                "Use the lang dir that the model was trained with."
            )
        return node

    def biphone_pdfs(self, left: int, phone: int) -> tuple[int, int]:
        """Of a chain model's phone: the pdf of its first step, and that of the others."""
        if (window := (left, phone)) not in self._biphones:
            self._biphones[window] = self.pdf(window, 0), self.pdf(window, 1)
        return self._biphones[window]

    @cached_property
    def _biphones(self) -> dict[tuple[int, int], tuple[int, int]]:
        return {}

    def possible_pairs(
        self, phone: int, classes: tuple[int, int], neighbours: frozenset[int]
    ) -> list[tuple[int, int]]:
        """The pdfs that two classes of a phone have together, in any context."""
        window = dict.fromkeys(range(self.context_width), neighbours)
        known = window | {self.central_position: frozenset([phone])}
        first, second = ({PDF_CLASS: frozenset([number])} for number in classes)
        pairs = {
            (one, other)
            for one, contexts in _reachable(self.root, known | first)
            for other, _ in _reachable(self.root, contexts | second)
        }
        return sorted(pairs)

    def possible_pdfs(self, phone: int, pdf_class: int) -> list[int]:
        """The pdfs that this state of a phone has in any context."""
        return sorted(set(self._leaves({self.central_position: phone, PDF_CLASS: pdf_class})))

    def _leaves(self, known: Mapping[int, int]) -> Iterator[int]:
        pending = [self.root]
        while pending:
            node = pending.pop()
            if isinstance(node, int):
                yield node
            elif node is None:
                continue
            elif node.key in known:
                pending.append(_child(node, known[node.key]))
            else:
                pending.extend((node.yes, node.no) if isinstance(node, Split) else node.children)

    @classmethod
    def monophone(cls, phone_sets: Sequence[Sequence[int]], topology: Topology) -> "Tree":
        """A tree without context, in which the phones of each set share their pdfs."""
        children: list[Node] = [None] * (max(topology.hmms) + 1)
        first = 0
        for phones in phone_sets:
            count = max(map(topology.num_pdf_classes, phones))
            for phone in phones:
                children[phone] = Table(PDF_CLASS, tuple(range(first, first + count)))
            first += count
        return cls(1, 0, Table(0, tuple(children)))

    @classmethod
    def read(cls, path: Path) -> "Tree":
        with reading_object(path) as reader:
            reader.expect("ContextDependency")
            width, centre = reader.int32(), reader.int32()
            if not 0 <= centre < width:
                raise _damaged(reader, f"its centre {centre} is outside a window of {width}")
            reader.expect("ToPdf")
            try:
                root = _read_node(reader, width)
            except RecursionError:
                raise _damaged(reader, "it is too deep") from None
            reader.expect("EndContextDependency")
        return cls(width, centre, root)

    def write(self, path: Path) -> None:
        with writing_object(path) as writer:
            writer.token("ContextDependency")
            writer.int32(self.context_width)
            writer.int32(self.central_position)
            writer.token("ToPdf")
            _write_node(writer, self.root)
            writer.token("EndContextDependency")


def _child(node: Split | Table, value: int) -> Node:
    if isinstance(node, Split):
        return node.yes if value in node.values else node.no
    return node.children[value] if value < len(node.children) else None


def _reachable(
    root: Node, possible: dict[int, frozenset[int]]
) -> Iterator[tuple[int, dict[int, frozenset[int]]]]:
    """Each pdf that these values of the keys can lead to, with the values that do."""
    pending = [(root, possible)]
    while pending:
        node, possible = pending.pop()
        if isinstance(node, int):
            yield node, possible
        elif node is not None:
            values = possible[node.key]
            if isinstance(node, Split):
                parts = [values & node.values, values - node.values]
            else:
                parts = [frozenset([value]) for value in values]
            pending += [
                (_child(node, min(part)), possible | {node.key: part}) for part in parts if part
            ]


def _read_node(reader: ObjectReader, width: int) -> Node:
    kind = reader.token()
    if kind == "NULL":
        return None
    if kind not in ("CE", "TE", "SE"):
        raise _damaged(reader, f"{kind[:20]!r} is no kind of node")
    number = reader.int32()
    if kind == "CE" and number >= 0:
        return number
    if kind == "CE" or not PDF_CLASS <= number < width:
        raise _damaged(reader, f"a {kind} node holds {number}")
    if kind == "TE":
        size = reader.uint32()
        reader.expect("(")
        table = Table(number, tuple([_read_node(reader, width) for _ in range(size)]))
        reader.expect(")")
        return table
    values = frozenset(reader.int_vector().tolist())
    reader.expect("{")
    split = Split(number, values, _read_node(reader, width), _read_node(reader, width))
    reader.expect("}")
    return split


def _write_node(writer: ObjectWriter, node: Node) -> None:
    if node is None:
        writer.token("NULL")
    elif isinstance(node, int):
        writer.token("CE")
        writer.int32(node)
    elif isinstance(node, Table):
        writer.token("TE")
        writer.int32(node.key)
        writer.uint32(len(node.children))
        writer.token("(")
        for child in node.children:
            _write_node(writer, child)
        writer.token(")")
    else:
        writer.token("SE")
        writer.int32(node.key)
        writer.int_vector(np.array(sorted(node.values), np.int32))
        writer.token("{")
        _write_node(writer, node.yes)
        _write_node(writer, node.no)
        writer.token("}")


def _damaged(reader: ObjectReader, fault: str) -> UserError:
    return UserError(f"{reader.name}: the tree is damaged: {fault}. Restore it or train again.")
