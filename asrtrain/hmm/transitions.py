"""The transition model, and where phones and words lie in a sequence of its ids."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.tree import Tree
from asrtrain.tables.objects import ObjectReader, ObjectWriter, reading_object, writing_object

SELF_LOOP_SCALE = 0.1
_MIN_STATE_COUNT = 5
_PROBABILITY_FLOOR = 0.01


class TiedState(NamedTuple):
    """A state of a phone with one choice of pdfs. The two differ only in chain models."""

    phone: int
    hmm_state: int
    forward_pdf: int
    self_loop_pdf: int


class TransitionModel:
    """Transition ids count from 1 through the arcs of each tied state in turn.

    Entry 0 of the arrays, which are indexed by transition id, means nothing. `is_final` marks the
    arcs that end a phone. A new model has the topology's probabilities.
    """

    def __init__(self, topology: Topology, tied_states: Sequence[TiedState]) -> None:
        self.topology = topology
        self.tied_states = list(tied_states)
        self._ids: dict[TiedState, range] = {}
        rows, probabilities = [(0, 0, 0, -1, False, False)], [1.0]
        for index, tied in enumerate(self.tied_states):
            hmm = topology.hmms[tied.phone]
            arcs = hmm[tied.hmm_state].arcs
            self._ids[tied] = range(len(rows), len(rows) + len(arcs))
            for destination, probability in arcs:
                loops, ends = destination == tied.hmm_state, destination == len(hmm) - 1
                pdf = tied.self_loop_pdf if loops else tied.forward_pdf
                rows.append((pdf, tied.phone, tied.hmm_state, index, loops, ends))
                probabilities.append(probability)
        columns = np.array(rows, np.int32).T.copy()
        self.pdf_of, self.phone_of, self.state_of, self.tied_state_of = columns[:4]
        self.is_self_loop, self.is_final = columns[4:].astype(bool)
        self.log_probs = np.log(probabilities).astype(np.float32)
        self.num_pdfs = int(self.pdf_of.max()) + 1

    @classmethod
    def from_tree(cls, topology: Topology, tree: Tree) -> "TransitionModel":
        tied_states, neighbours = [], frozenset([0, *topology.phones])
        for phone in topology.phones:
            for index, (forward, loop, _) in enumerate(topology.hmms[phone][:-1]):
                if forward == loop:
                    pairs = [(pdf, pdf) for pdf in tree.possible_pdfs(phone, forward)]
                else:
                    pairs = tree.possible_pairs(phone, (forward, loop), neighbours)
                tied_states += [TiedState(phone, index, *pair) for pair in pairs]
        return cls(topology, tied_states)

    def transition_ids(
        self, phone: int, hmm_state: int, pdf: int, self_loop_pdf: int | None = None
    ) -> range:
        """The ids of a tied state, in the order of its arcs in the topology."""
        tied = TiedState(phone, hmm_state, pdf, pdf if self_loop_pdf is None else self_loop_pdf)
        if tied not in self._ids:
            raise UserError(
                f"The model has no pdf {pdf} for state {hmm_state} of phone {phone}. "
                "Take final.mdl, the tree and the lang dir from the same experiment."
            )
        return self._ids[tied]

    def costs(self) -> np.ndarray:
        """Each transition's cost in a graph. Whether to stay counts a tenth of where to go."""
        log_probs, states = self.log_probs.astype(np.float64), self.tied_state_of
        leaving = np.where(self.is_self_loop, 0.0, np.exp(log_probs))[1:]
        log_leaving = np.log(np.maximum(np.bincount(states[1:], leaving), 1e-10))[states]
        exits = log_probs - (1 - SELF_LOOP_SCALE) * log_leaving
        costs = -np.where(self.is_self_loop, SELF_LOOP_SCALE * log_probs, exits)
        costs[0] = 0
        return costs.astype(np.float32)

    def reestimated(self, counts: np.ndarray) -> "TransitionModel":
        """The model that fits these counts of transition ids. A rare state stays as it is."""
        states, counts = self.tied_state_of[1:], counts[1:]
        totals = np.bincount(states, counts)[states]
        floored = np.maximum(counts / np.maximum(totals, 1), _PROBABILITY_FLOOR)
        estimates = np.log(floored / np.bincount(states, floored)[states])
        log_probs = np.where(totals >= _MIN_STATE_COUNT, estimates, self.log_probs[1:])
        return self.with_log_probs(np.append(0.0, log_probs))

    def with_log_probs(self, log_probs: np.ndarray) -> "TransitionModel":
        model = copy.copy(self)
        model.log_probs = log_probs.astype(np.float32)
        return model

    @classmethod
    def read(cls, path: Path) -> "TransitionModel":
        """Read the start of a final.mdl, whatever acoustic model follows."""
        with reading_object(path) as reader:
            return cls.read_from(reader)

    @classmethod
    def read_from(cls, reader: ObjectReader) -> "TransitionModel":
        reader.expect("<TransitionModel>")
        topology = Topology.read_from(reader)
        name = "Tuples" if reader.peek_token() == "<Tuples>" else "Triples"
        reader.expect(f"<{name}>")
        tied_states = []
        for _ in range(reader.int32()):
            phone, state, pdf = reader.int32(), reader.int32(), reader.int32()
            tied = TiedState(phone, state, pdf, reader.int32() if name == "Tuples" else pdf)
            if min(tied) < 0 or state >= len(topology.hmms.get(phone, ())) - 1:
                raise _damaged(reader, f"its topology has no state {state} of phone {phone}")
            tied_states.append(tied)
        reader.expect(f"</{name}>")
        reader.expect("<LogProbs>")
        model = cls(topology, tied_states).with_log_probs(reader.vector())
        if len(model.log_probs) != len(model.pdf_of) or not (model.log_probs < 1e-3).all():
            raise _damaged(reader, "it lacks a probability for each transition")
        reader.expect("</LogProbs>")
        reader.expect("</TransitionModel>")
        return model

    def write(self, path: Path) -> None:
        with writing_object(path) as writer:
            self.write_to(writer)

    def write_to(self, writer: ObjectWriter) -> None:
        name, width = ("Tuples", 4) if self.topology.has_self_loop_classes else ("Triples", 3)
        writer.token("<TransitionModel>")
        self.topology.write_to(writer)
        writer.token(f"<{name}>")
        writer.int32(len(self.tied_states))
        for tied in self.tied_states:
            for number in tied[:width]:
                writer.int32(number)
        writer.token(f"</{name}>")
        writer.token("<LogProbs>")
        writer.vector(self.log_probs)
        writer.token("</LogProbs>")
        writer.token("</TransitionModel>")


def _damaged(reader: ObjectReader, fault: str) -> UserError:
    return UserError(
        f"{reader.name}: the transition model is damaged: {fault}. Restore it or train again."
    )


def phone_starts(transitions: TransitionModel, ids: np.ndarray) -> np.ndarray:
    """The first frame of each phone. Self-loops may come before or after their state's exit."""
    states = transitions.tied_state_of[ids]
    moves = np.ones(len(ids), bool)
    moves[1:] = ~transitions.is_self_loop[ids[1:]] | (states[1:] != states[:-1])
    frames = np.flatnonzero(moves)
    return np.concatenate([frames[:1], frames[1:][transitions.is_final[ids[frames[:-1]]]]])


def phone_segments(transitions: TransitionModel, ids: np.ndarray) -> list[tuple[int, int, int]]:
    """(phone, first frame, number of frames) for each phone."""
    ids = np.asarray(ids, np.int32)
    starts = phone_starts(transitions, ids)
    phones, lengths = transitions.phone_of[ids[starts]], np.diff(starts, append=len(ids))
    return list(zip(phones.tolist(), starts.tolist(), lengths.tolist(), strict=True))


def word_segments(
    transitions: TransitionModel, ids: np.ndarray, word_boundary: Mapping[int, str]
) -> list[tuple[int, int]]:
    """(first frame, number of frames) for each word. The last one may be cut off."""
    words: list[tuple[int, int]] = []
    for phone, start, frames in phone_segments(transitions, ids):
        position = word_boundary[phone]
        if position in ("internal", "end") and words:
            first = words[-1][0]
            words[-1] = (first, start + frames - first)
        elif position != "nonword":
            words.append((start, frames))
    return words
