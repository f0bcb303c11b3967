"""The states and arcs of each phone's HMM."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.lang.lang_dir import LangDir
from asrtrain.tables.objects import ObjectReader, ObjectWriter, reading_object

NO_PDF = -1
_TWO_CLASS_MARK = -1


class HmmArc(NamedTuple):
    destination: int
    probability: float


class HmmState(NamedTuple):
    """The two pdf classes differ only in chain models."""

    forward_class: int
    self_loop_class: int
    arcs: tuple[HmmArc, ...]


Hmm = tuple[HmmState, ...]


@dataclass(frozen=True)
class Topology:
    """An HMM for each phone id. It starts in state 0; its last state emits nothing and ends it."""

    hmms: dict[int, Hmm]

    @property
    def phones(self) -> list[int]:
        return sorted(self.hmms)

    def num_pdf_classes(self, phone: int) -> int:
        return 1 + max(max(s.forward_class, s.self_loop_class) for s in self.hmms[phone])

    def min_frames(self, phone: int) -> int:
        return _min_frames(self.hmms[phone])

    def check_covers(self, lang: LangDir) -> None:
        if self.hmms.keys() != {phone for phones in lang.phone_sets for phone in phones}:
            raise UserError(
                f"The phones in {lang.path / 'phones/sets.int'} are not those of the HMM topology. "
                "Use the model's own lang dir, or make the lang dir again."
            )

    def has_states_of(self, other: "Topology") -> bool:
        """Whether the phones and their pdf classes are the same. The arcs may differ."""
        mine, theirs = (
            {phone: [state[:2] for state in hmm] for phone, hmm in topology.hmms.items()}
            for topology in (self, other)
        )
        return mine == theirs

    @property
    def has_self_loop_classes(self) -> bool:
        states = (state for hmm in self.hmms.values() for state in hmm)
        return any(state.forward_class != state.self_loop_class for state in states)

    @classmethod
    def chain(cls, phones: Iterable[int]) -> "Topology":
        """One state a phone, with a pdf for its first step and another for any more."""
        arcs = HmmArc(0, 0.5), HmmArc(1, 0.5)
        return cls(dict.fromkeys(phones, (HmmState(0, 1, arcs), HmmState(NO_PDF, NO_PDF, ()))))

    @classmethod
    def read(cls, path: Path) -> "Topology":
        with reading_object(path) as reader:
            return cls.read_from(reader)

    @classmethod
    def read_from(cls, reader: ObjectReader) -> "Topology":
        reader.expect("<Topology>")
        hmms = _read_binary(reader) if reader.binary else _read_text(reader)
        reader.expect("</Topology>")
        if not hmms or min(hmms) < 1 or not all(map(_is_sound, set(hmms.values()))):
            raise _damaged(reader)
        return cls(hmms)

    def write_to(self, writer: ObjectWriter) -> None:
        entries = list(dict.fromkeys(self.hmms.values()))
        entry_of = np.full(max(self.hmms) + 1, -1, np.int32)
        for phone, hmm in self.hmms.items():
            entry_of[phone] = entries.index(hmm)
        two_classes = self.has_self_loop_classes
        writer.token("<Topology>")
        writer.int_vector(np.array(self.phones, np.int32))
        writer.int_vector(entry_of)
        if two_classes:
            writer.int32(_TWO_CLASS_MARK)
        writer.int32(len(entries))
        for hmm in entries:
            writer.int32(len(hmm))
            for state in hmm:
                _write_state(writer, state, two_classes)
        writer.token("</Topology>")


def _write_state(writer: ObjectWriter, state: HmmState, two_classes: bool) -> None:
    writer.int32(state.forward_class)
    if two_classes:
        writer.int32(state.self_loop_class)
    writer.int32(len(state.arcs))
    for arc in state.arcs:
        writer.int32(arc.destination)
        writer.float32(arc.probability)


def _read_binary(reader: ObjectReader) -> dict[int, Hmm]:
    phones, entry_of = reader.int_vector().tolist(), reader.int_vector().tolist()
    count = reader.int32()
    two_classes = count == _TWO_CLASS_MARK
    if two_classes:
        count = reader.int32()

    def state() -> HmmState:
        forward = reader.int32()
        self_loop = reader.int32() if two_classes else forward
        arcs = tuple(HmmArc(reader.int32(), reader.float32()) for _ in range(reader.int32()))
        return HmmState(forward, self_loop, arcs)

    entries = [tuple(state() for _ in range(reader.int32())) for _ in range(count)]
    if not all(0 < phone < len(entry_of) and 0 <= entry_of[phone] < count for phone in phones):
        raise _damaged(reader)
    return {phone: entries[entry_of[phone]] for phone in phones}


def _read_text(reader: ObjectReader) -> dict[int, Hmm]:
    hmms: dict[int, Hmm] = {}
    while _take(reader, "<TopologyEntry>"):
        reader.expect("<ForPhones>")
        phones = []
        while not _take(reader, "</ForPhones>"):
            phones.append(reader.int32())
        states: list[HmmState] = []
        while _take(reader, "<State>"):
            if reader.int32() != len(states):
                raise _damaged(reader)
            states.append(_read_text_state(reader))
        reader.expect("</TopologyEntry>")
        hmms.update(dict.fromkeys(phones, tuple(states)))
    return hmms


def _read_text_state(reader: ObjectReader) -> HmmState:
    forward = self_loop = NO_PDF
    if _take(reader, "<PdfClass>"):
        forward = self_loop = reader.int32()
    elif _take(reader, "<ForwardPdfClass>"):
        forward = reader.int32()
        reader.expect("<SelfLoopPdfClass>")
        self_loop = reader.int32()
    arcs = []
    while _take(reader, "<Transition>"):
        arcs.append(HmmArc(reader.int32(), float(np.float32(reader.float32()))))
    reader.expect("</State>")
    return HmmState(forward, self_loop, tuple(arcs))


def _take(reader: ObjectReader, token: str) -> bool:
    found = reader.peek_token() == token
    if found:
        reader.token()
    return found


def _is_sound(hmm: Hmm) -> bool:
    if len(hmm) < 2 or hmm[-1].arcs:
        return False
    sound_states = all(
        0 <= state.forward_class < 2 * len(hmm)
        and 0 <= state.self_loop_class < 2 * len(hmm)
        and any(arc.destination != index for arc in state.arcs)
        and all(0 <= arc.destination < len(hmm) and 0 < arc.probability <= 1 for arc in state.arcs)
        for index, state in enumerate(hmm[:-1])
    )
    return sound_states and _min_frames(hmm) < len(hmm)


def _min_frames(hmm: Hmm) -> int:
    """The length of the shortest path to the end, or the number of states if there is none."""
    reached, frames = {0}, 0
    while len(hmm) - 1 not in reached and frames < len(hmm):
        reached = {arc.destination for state in reached for arc in hmm[state].arcs}
        frames += 1
    return frames


def _damaged(reader: ObjectReader) -> UserError:
    return UserError(
        f"{reader.name}: the HMM topology is damaged or of a kind that is not supported. Each "
        "phone needs states numbered from 0, all but the last with a pdf class and a way out. "
        "Restore the file or make it again."
    )
