"""Training graphs, as Kaldi's compile-train-graphs makes, but built directly as arrays."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.graph.lexicon_costs import Gap, lexicon_costs
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir

NO_WORD = -1
_START, _END = 0, 1
_ONLY_SILENCE = Gap(math.inf, 0)


class StateGraph(NamedTuple):
    """A graph over pdfs that starts in state 0. State s has arcs first_arcs[s] to [s + 1]."""

    first_arcs: np.ndarray
    destinations: np.ndarray
    pdfs: np.ndarray
    costs: np.ndarray
    final_costs: np.ndarray


class TrainingGraph(NamedTuple):
    """One transcript's graph of HMM states in context. An arc emits the state that it enters.

    The costs are the lexicon's alone, so that one graph serves while transitions are trained.
    """

    states: StateGraph
    transition_ids: np.ndarray  # for each arc, the transition by which it leaves its state
    final_ids: np.ndarray  # for each state, the transition that ends the utterance there
    word_positions: np.ndarray  # for each state, its word's index in the transcript, or NO_WORD
    min_frames: int

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.states, *self[1:4]))


class _PhoneNode(NamedTuple):
    """One phone of one pronunciation. The start and the end are nodes with phone 0."""

    phone: int
    word_position: int
    successors: list[tuple[int, float]]  # (node, cost)


class _PhoneHmm(NamedTuple):
    """The HMM of a phone in context. Each state has arcs of (next state, pdf, transition id)."""

    pdfs: list[int]  # with which each state is entered
    loop_pdfs: list[int]
    inner_arcs: list[list[tuple[int, int, int]]]
    exit_ids: list[int]  # for each state, the transition that ends the phone, or 0


class _Triphone(NamedTuple):
    """A node between one left and one right phone. A side that the tree ignores has phone 0."""

    node: int
    left: int
    right: int


class GraphCompiler:
    """Kaldi's TrainingGraphCompiler: every pronunciation, and optional silence around words."""

    def __init__(self, lang: LangDir, tree: Tree, transitions: TransitionModel) -> None:
        self._lang, self._tree, self._transitions = lang, tree, transitions
        self._left_width = tree.central_position
        self._right_width = tree.context_width - tree.central_position - 1
        if max(self._left_width, self._right_width) > 1:
            raise UserError(
                f"The tree looks at {tree.context_width} phones, and alignment supports one on "
                "each side of the central phone. Use a triphone or monophone model."
            )
        transitions.topology.check_covers(lang)
        self._costs = lexicon_costs(lang)
        self._hmms: dict[tuple[int, int, int], _PhoneHmm] = {}
        self._shortest = {
            phone: transitions.topology.min_frames(phone) for phone in transitions.topology.hmms
        }

    def compile(self, word_ids: Sequence[int]) -> TrainingGraph:
        nodes = self._phone_graph(word_ids)
        return self._expand(nodes, self._units(nodes), self.min_frames(word_ids))

    def likeliest_pdfs(self, word_ids: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
        """For each word, each state's pdf and loop pdf, if all are said as usual with no pause."""
        words = [max(self._pronunciations(word), key=lambda way: way[0])[1] for word in word_ids]
        silence = self._lang.optional_silence
        phones = [silence, *(phone for word in words for phone in word), silence]
        windows = zip(phones, phones[1:], phones[2:], strict=False)
        for word in words:
            hmms = (self._hmm(*window) for window in islice(windows, len(word)))
            yield [pair for hmm in hmms for pair in zip(hmm.pdfs, hmm.loop_pdfs, strict=True)]

    def _phone_graph(self, word_ids: Sequence[int]) -> list[_PhoneNode]:
        """Nodes in topological order, except that the end comes second."""
        nodes = [_PhoneNode(0, NO_WORD, []), _PhoneNode(0, NO_WORD, [])]

        def append(phone: int, position: int, after: list[tuple[int, float]]) -> int:
            for node, cost in after:
                nodes[node].successors.append((len(nodes), cost))
            nodes.append(_PhoneNode(phone, position, []))
            return len(nodes) - 1

        def optional_silence(ends: list[tuple[int, Gap]]) -> list[tuple[int, float, bool]]:
            """Each node that the next word can follow, its cost, and whether it is a silence."""
            exits = [(end, gap.plain, False) for end, gap in ends if gap.plain < math.inf]
            if after := [(end, gap.silent) for end, gap in ends if gap.silent < math.inf]:
                exits.append((append(self._lang.optional_silence, NO_WORD, after), 0.0, True))
            return exits

        exits = optional_silence([(_START, self._costs.start if len(word_ids) else _ONLY_SILENCE)])
        for position, word in enumerate(word_ids):
            ends = []
            for probability, phones in self._pronunciations(word):
                entering, leaving = self._costs.around(word, probability, phones)
                after = [(node, cost + entering[silent]) for node, cost, silent in exits]
                for phone in phones:
                    after = [(append(phone, position, after), 0.0)]
                ends.append((after[0][0], leaving))
            exits = optional_silence(ends)
        for node, cost, silent in exits:
            nodes[node].successors.append((_END, cost + self._costs.end[silent]))
        return nodes

    def _pronunciations(self, word: int) -> list[tuple[float, tuple[int, ...]]]:
        if not self._lang.pronunciations.get(word):
            raise UserError(
                f"{self._lang.path} has no pronunciation of {self._lang.words.symbol_of(word)}. "
                "Take it out of the transcripts, or add it to the lexicon."
            )
        return self._lang.pronunciations[word]

    def min_frames(self, word_ids: Sequence[int]) -> int:
        def shortest(word: int) -> int:
            prons = self._pronunciations(word)
            return min(sum(self._shortest[phone] for phone in phones) for _, phones in prons)

        return sum(map(shortest, word_ids)) or self._shortest[self._lang.optional_silence]

    def _units(self, nodes: list[_PhoneNode]) -> list[_Triphone]:
        lefts: list[dict[int, None]] = [{} for _ in nodes]
        units = []
        for index, (phone, _, successors) in enumerate(nodes):
            rights: dict[int, None] = {}
            for successor, _ in successors:
                lefts[successor][phone if self._left_width else 0] = None
                rights[nodes[successor].phone if self._right_width else 0] = None
            units += [_Triphone(index, left, right) for left in lefts[index] for right in rights]
        return units

    def _expand(
        self, nodes: list[_PhoneNode], units: list[_Triphone], min_frames: int
    ) -> TrainingGraph:
        hmms = [self._hmm(left, nodes[node].phone, right) for node, left, right in units]
        # For a node and its left phone: the (first state, first pdf) of each unit.
        entries: dict[tuple[int, int], list[tuple[int, int]]] = {}
        first_states = [1]
        for unit, hmm in zip(units, hmms, strict=True):
            entries.setdefault(unit[:2], []).append((first_states[-1], hmm.pdfs[0]))
            first_states.append(first_states[-1] + len(hmm.exit_ids))
        graph = _GraphArrays()
        graph.add_state(NO_WORD)
        for successor, cost in nodes[_START].successors:
            graph.add_exit(entries[successor, 0], 0, cost)
        for unit, hmm, first in zip(units, hmms, first_states, strict=False):
            phone, position, successors = nodes[unit.node]
            left = phone if self._left_width else 0
            for arcs, exit_id in zip(hmm.inner_arcs, hmm.exit_ids, strict=True):
                graph.add_state(position)
                for state, pdf, transition_id in arcs:
                    graph.arcs += first + state, pdf, transition_id, 0.0
                for successor, cost in successors if exit_id else ():
                    if not self._right_width or nodes[successor].phone == unit.right:
                        graph.add_exit(entries.get((successor, left)), exit_id, cost)
        return graph.finish(min_frames)

    def _hmm(self, left: int, phone: int, right: int) -> _PhoneHmm:
        if (left, phone, right) not in self._hmms:
            window = [left] * self._left_width + [phone] + [right] * self._right_width
            self._hmms[left, phone, right] = self._new_hmm(phone, window)
        return self._hmms[left, phone, right]

    def _new_hmm(self, phone: int, window: list[int]) -> _PhoneHmm:
        states = self._transitions.topology.hmms[phone][:-1]
        pdfs = [self._tree.pdf(window, state.forward_class) for state in states]
        hmm = _PhoneHmm(pdfs, pdfs.copy(), [[] for _ in states], [0] * len(states))
        for index, state in enumerate(states):
            if state.self_loop_class != state.forward_class:
                hmm.loop_pdfs[index] = self._tree.pdf(window, state.self_loop_class)
            loop_pdf = hmm.loop_pdfs[index]
            ids = self._transitions.transition_ids(phone, index, pdfs[index], loop_pdf)
            for (destination, _), transition_id in zip(state.arcs, ids, strict=True):
                if destination == len(states):
                    hmm.exit_ids[index] = transition_id
                else:
                    pdf = loop_pdf if destination == index else pdfs[destination]
                    hmm.inner_arcs[index].append((destination, pdf, transition_id))
        return hmm


class _GraphArrays:
    """Collects states in order, each followed by its arcs. Flat lists convert fastest."""

    def __init__(self) -> None:
        self.arcs: list[float] = []  # destination, pdf, transition id, cost, and so on
        self._states: list[float] = []  # first arc, word position, final id, final cost

    def add_state(self, word_position: int) -> None:
        self._states += len(self.arcs) // 4, word_position, 0, math.inf

    def add_exit(self, entries: list[tuple[int, int]] | None, exit_id: int, cost: float) -> None:
        """Leave a phone for these (state, pdf) pairs, or without them end the utterance."""
        if entries is None:
            self._states[-2:] = exit_id, cost
        for state, pdf in entries or ():
            self.arcs += state, pdf, exit_id, cost

    def finish(self, min_frames: int) -> TrainingGraph:
        arcs, states = (np.array(flat).reshape(-1, 4).T for flat in (self.arcs, self._states))
        destinations, pdfs, transition_ids = arcs[:3].astype(np.int32, order="C")
        first_arcs, word_positions, final_ids = states[:3].astype(np.int32, order="C")
        costs, final_costs = arcs[3].astype(np.float32), states[3].astype(np.float32)
        first_arcs = np.append(first_arcs, np.int32(len(costs)))
        graph = StateGraph(first_arcs, destinations, pdfs, costs, final_costs)
        return TrainingGraph(graph, transition_ids, final_ids, word_positions, min_frames)
