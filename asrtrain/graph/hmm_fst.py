"""H: replacing each phone in context by the states of its HMM, and then add-self-loops.

A general composition and determinisation would do the same, in several times the time and memory.
"""

from collections.abc import Sequence

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree

_EXIT = 0
_LONGEST_SHARED_PREFIX = 4

_SourcedArcs = tuple[np.ndarray, np.ndarray]  # arcs, after the state that each leaves


class HTransducer:
    """The distinct HMMs of some context windows, without self-loops: Kaldi's Ha.fst.

    Their states are numbered together, and those of HMMs that end alike are shared. `labels` has
    the first state of each window's HMM. A disambiguation symbol, which is a window of one number
    that is 0 or less, gets a label above every state.
    """

    def __init__(
        self, windows: Sequence[Sequence[int]], tree: Tree, transitions: TransitionModel
    ) -> None:
        self._transitions = transitions
        self._numbers: dict[tuple[int, ...], int] = {}
        self._steps: dict[int, list[tuple[int, int]]] = {_EXIT: [(0, _EXIT)]}
        self.labels = np.zeros(len(windows), np.int32)
        disambiguation = []
        first_states: dict[tuple[int, tuple[int, ...]], int] = {}
        for label, window in enumerate(windows):
            if len(window) == 1 and window[0] <= 0:
                disambiguation.append(label)
            elif window:
                phone = window[tree.central_position]
                classes = range(transitions.topology.num_pdf_classes(phone))
                key = phone, tuple(tree.pdf(window, pdf_class) for pdf_class in classes)
                if key not in first_states:
                    first_states[key] = self._add(*key)
                self.labels[label] = first_states[key]
        self._count = len(self._steps)
        self.labels[disambiguation] = self._count + np.arange(len(disambiguation))
        steps = [self._steps[state] for state in range(self._count)]
        # From `_count` on, a state for each transition id takes that one step and no more.
        steps += [[(transition_id, _EXIT)] for transition_id in range(len(transitions.pdf_of))]
        self._fan_out = np.array([len(arcs) for arcs in steps], np.int32)
        self._first_step = np.cumsum(self._fan_out) - self._fan_out
        self._ids, self._next = np.array([step for arcs in steps for step in arcs], np.int32).T

    def expand(self, clg: ArrayFst) -> ArrayFst:
        """From a graph over `labels` to one over transition ids. This modifies `clg`.

        Until it is expanded, an arc's input label is the HMM state that it has got to.
        """
        clg.arcs["ilabel"][clg.arcs["ilabel"] >= self._count] = _EXIT
        pieces, num_states = [], clg.num_states
        sources = clg.sources()
        for _ in range(_LONGEST_SHARED_PREFIX):
            pieces.append(self._merge_common_prefixes(sources, clg.arcs, num_states))
            num_states += len(pieces[-1][0])
        tails = self._tails(clg.arcs)
        inside = np.zeros(len(tails), ARC)
        inside["nextstate"], inside["ilabel"] = np.divmod(tails, self._count)
        inner_states = np.arange(num_states, num_states + len(tails), dtype=np.int32)
        pieces += [(sources, clg.arcs), (inner_states, inside)]

        # State s counts its arcs at s + 2, so that after the sum it can fill them in from s + 1.
        offsets = np.zeros(num_states + len(tails) + 2, np.int64)
        for origins, pending in pieces:
            np.add.at(offsets[2:], origins, self._fan_out[pending["ilabel"]].astype(np.int64))
        arcs = np.empty(np.cumsum(offsets, out=offsets)[-1], ARC)
        steps = self._first_step, self._fan_out, self._ids, self._next
        for origins, pending in pieces:
            _take_steps(origins, pending, *steps, tails, self._count, num_states, offsets[1:], arcs)
        finals = np.full(num_states + len(tails), np.inf, np.float32)
        finals[: clg.num_states] = clg.finals
        return ArrayFst(clg.start, finals, offsets[:-1], arcs)

    def _add(self, phone: int, pdfs: tuple[int, ...]) -> int:
        states = self._transitions.topology.hmms[phone][:-1]
        ids = [
            self._transitions.transition_ids(
                phone, index, pdfs[state.forward_class], pdfs[state.self_loop_class]
            )
            for index, state in enumerate(states)
        ]
        is_chain = all(0 <= to - i <= 1 for i, state in enumerate(states) for to, _ in state.arcs)
        numbers = []
        for index in range(len(states)):
            # The state before matters too, since its self-loop will be put here.
            relevant = ids[max(index - 1, 0) :] if is_chain else ids
            key = (index, *(state_ids[0] for state_ids in relevant))
            numbers.append(self._numbers.setdefault(key, len(self._numbers) + 1))
        numbers.append(_EXIT)
        for index, state in enumerate(states):
            steps = zip(ids[index], (arc.destination for arc in state.arcs), strict=True)
            self._steps[numbers[index]] = [(i, numbers[to]) for i, to in steps if to != index]
        return numbers[0]

    def _merge_common_prefixes(
        self, sources: np.ndarray, pending: np.ndarray, first_state: int
    ) -> _SourcedArcs:
        """Where arcs from one state must take the same transition, take it once, to a new state.

        Those arcs are moved on in place, and the shared one carries their total probability.
        """
        candidates = np.flatnonzero(
            (pending["ilabel"] != _EXIT)
            & (self._fan_out[pending["ilabel"]] == 1)
            & (np.bincount(sources)[sources] > 1)
        )
        steps = self._first_step[pending["ilabel"][candidates]]
        keys = sources[candidates].astype(np.int64) << 32 | self._ids[steps]
        _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        sharing = sizes[group] > 1
        moved, steps = candidates[sharing], steps[sharing]
        keys, group = np.unique(keys[sharing], return_inverse=True)
        log_totals = np.full(len(keys), -np.inf)
        np.logaddexp.at(log_totals, group, -pending["weight"][moved])

        shared = np.zeros(len(keys), ARC)
        shared["ilabel"], shared["weight"] = self._count + (keys & 0xFFFFFFFF), -log_totals
        shared["nextstate"] = first_state + np.arange(len(keys))
        sources[moved] = first_state + group
        pending["ilabel"][moved] = self._next[steps]
        pending["weight"][moved] -= shared["weight"][group]
        return (keys >> 32).astype(np.int32), shared

    def _tails(self, pending: np.ndarray) -> np.ndarray:
        """Every pair of a graph state and an HMM state on the way to it, as one sorted number."""
        tails = np.empty(0, np.int64)
        goals, states = pending["nextstate"], pending["ilabel"]
        while len(goals):
            owners, steps = self._steps_from(states)
            inside = self._next[steps] != _EXIT
            found = _distinct(self._key(goals[owners[inside]], self._next[steps[inside]]))
            new = found[~np.isin(found, tails, assume_unique=True, kind="sort")]
            tails = np.sort(np.concatenate([tails, new]))
            goals, states = np.divmod(new, self._count)
        return tails

    def _steps_from(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every step out of these HMM states, after the position of the state that it leaves."""
        fan_out = self._fan_out[states]
        owners = np.repeat(np.arange(len(states), dtype=np.int32), fan_out)
        shifts = self._first_step[states] - (np.cumsum(fan_out) - fan_out)
        return owners, np.arange(len(owners)) + shifts[owners]

    def _key(self, goals: np.ndarray, states: np.ndarray) -> np.ndarray:
        return goals.astype(np.int64) * self._count + states


@kernel
def _take_steps(
    sources: np.ndarray,
    pending: np.ndarray,
    first_step: np.ndarray,
    fan_out: np.ndarray,
    ids: np.ndarray,
    next_hmm_state: np.ndarray,
    tails: np.ndarray,
    num_hmm_states: int,
    first_tail: int,
    free: np.ndarray,
    arcs: np.ndarray,
) -> None:
    """Write an arc for each step out of a pending arc's HMM state, in its source's `free` place."""
    for i in range(len(pending)):
        state, goal = pending[i]["ilabel"], pending[i]["nextstate"]
        for step in range(first_step[state], first_step[state] + fan_out[state]):
            at = free[sources[i]]
            free[sources[i]] += 1
            arcs[at] = pending[i]
            arcs[at]["ilabel"] = ids[step]
            if next_hmm_state[step] != _EXIT:
                key = goal * num_hmm_states + next_hmm_state[step]
                arcs[at]["nextstate"] = first_tail + np.searchsorted(tails, key)


def _distinct(keys: np.ndarray) -> np.ndarray:
    """As np.unique, whose hash table is slow on millions of keys."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def add_transitions(fst: ArrayFst, transitions: TransitionModel) -> ArrayFst:
    """Add transition costs, and each HMM state's self-loop after the arc that leaves it.

    That is Kaldi's --reorder=true. This modifies `fst`.
    """
    loop_of, costs = _self_loops(transitions), transitions.costs()
    fst.arcs["weight"] += costs[fst.arcs["ilabel"]]
    loop_at, onward = _separate_loops(fst, loop_of[fst.arcs["ilabel"]])

    offsets = np.zeros(len(loop_at) + 1, np.int64)
    arcs = np.zeros(len(fst.arcs) + len(onward) + np.count_nonzero(loop_at), ARC)
    _insert_loops(fst.offsets, fst.arcs, loop_at, onward, costs, offsets, arcs)
    finals = np.append(fst.finals, np.full(len(onward), np.inf, np.float32))
    return ArrayFst(fst.start, finals, offsets, arcs)


@kernel
def _insert_loops(
    old_offsets: np.ndarray,
    old_arcs: np.ndarray,
    loop_at: np.ndarray,
    onward: np.ndarray,
    costs: np.ndarray,
    offsets: np.ndarray,
    arcs: np.ndarray,
) -> None:
    """Give each state its loop, and then its old arcs or, if it is new, an epsilon arc onward."""
    at, num_old = 0, len(old_offsets) - 1
    for state, loop in enumerate(loop_at):
        if loop:
            arcs[at]["ilabel"], arcs[at]["weight"], arcs[at]["nextstate"] = loop, costs[loop], state
            at += 1
        if state < num_old:
            for i in range(old_offsets[state], old_offsets[state + 1]):
                arcs[at] = old_arcs[i]
                at += 1
        else:
            arcs[at]["nextstate"] = onward[state - num_old]
            at += 1
        offsets[state + 1] = at


def _separate_loops(fst: ArrayFst, needed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where arcs that need different loops meet, divert them to a new state for each loop.

    Returns the loop at every state, and the state that each new one leads on to.
    """
    targets = fst.arcs["nextstate"]
    loop_at = np.zeros(fst.num_states, np.int32)
    loop_at[targets] = needed
    loop_at[targets[loop_at[targets] != needed]] = 0
    loop_at[fst.start] = 0
    diverted = loop_at[targets] != needed
    keys = targets[diverted].astype(np.int64) << 32 | needed[diverted]
    pairs, pair_of_arc = np.unique(keys, return_inverse=True)
    targets[diverted] = fst.num_states + pair_of_arc
    return np.append(loop_at, (pairs & 0xFFFFFFFF).astype(np.int32)), (pairs >> 32).astype(np.int32)


def _self_loops(transitions: TransitionModel) -> np.ndarray:
    """For each transition id, its HMM state's self-loop, or 0."""
    loops = np.flatnonzero(transitions.is_self_loop)
    loop_of_state = np.zeros(len(transitions.tied_states) + 1, np.int32)  # the last is id 0's
    loop_of_state[transitions.tied_state_of[loops]] = loops
    return loop_of_state[transitions.tied_state_of]
