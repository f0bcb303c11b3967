"""H: the transducer from transition ids to phones in context, and its self-loops."""

from collections.abc import Sequence

import numpy as np

from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.search.fst_arrays import ARC, ArrayFst

SELF_LOOP_SCALE = 0.1

_BETWEEN_PHONES = 0


def build_hmm_fst(
    windows: Sequence[Sequence[int]], tree: Tree, transitions: TransitionModel
) -> ArrayFst:
    """H without self-loops. Output label i stands for `windows[i]`, as composing with C gives it.

    A window that is one number of 0 or less is a disambiguation symbol. It gets an input label
    above every transition id, which `add_self_loops` removes.
    """
    _, leaving_costs = _self_loops(transitions)
    costs = (-transitions.log_probs - leaving_costs).tolist()
    rows: list[tuple[int, tuple[int, int, float, int]]] = []
    # Windows with the same pdfs share their states, and differ only in their first arcs.
    first_arcs: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    num_states, spare_label = 1, len(costs)
    for label, window in enumerate(windows):
        if not window:
            continue
        if len(window) == 1 and window[0] <= 0:
            rows.append((_BETWEEN_PHONES, (spare_label, label, 0.0, _BETWEEN_PHONES)))
            spare_label += 1
            continue
        phone = window[tree.central_position]
        pdfs = [
            tree.pdf(window, each) for each in range(transitions.topology.num_pdf_classes(phone))
        ]
        key = (phone, *pdfs)
        if key not in first_arcs:
            states = _hmm_arcs(phone, pdfs, transitions, num_states)
            first_arcs[key] = states[0]
            for state, arcs in enumerate(states, num_states):
                rows += [(state, (step, 0, costs[step], target)) for step, target in arcs]
            num_states += len(states)
        rows += [(_BETWEEN_PHONES, (step, label, costs[step], to)) for step, to in first_arcs[key]]
    finals = np.full(num_states, np.inf)
    finals[_BETWEEN_PHONES] = 0
    sources = np.array([source for source, _ in rows])
    return ArrayFst.from_arcs(
        _BETWEEN_PHONES, finals, sources, np.array([arc for _, arc in rows], ARC)
    )


def add_self_loops(fst: ArrayFst, transitions: TransitionModel) -> ArrayFst:
    """Put each HMM state's self-loop after the arc that leaves it, as Kaldi's graphs do.

    Where arcs that need different loops meet, each loop gets a state of its own on the way in.
    The arcs of `fst` are changed in place.
    """
    loop_of, leaving_costs = _self_loops(transitions)
    arcs = fst.arcs
    arcs["ilabel"][arcs["ilabel"] >= len(loop_of)] = 0
    arcs["weight"] += SELF_LOOP_SCALE * leaving_costs[arcs["ilabel"]]
    needed, targets = loop_of[arcs["ilabel"]], arcs["nextstate"]

    loop_at = np.zeros(fst.num_states, np.int32)
    loop_at[targets] = needed
    loop_at[targets[loop_at[targets] != needed]] = 0
    loop_at[fst.start] = 0
    diverted = loop_at[targets] != needed
    pairs, pair_of_arc = np.unique(
        targets[diverted].astype(np.int64) * len(loop_of) + needed[diverted], return_inverse=True
    )
    targets[diverted] = fst.num_states + pair_of_arc
    onward = np.zeros(len(pairs), ARC)
    onward["nextstate"], own_loops = np.divmod(pairs, len(loop_of))

    loop_at = np.append(loop_at, own_loops.astype(np.int32))
    offsets = np.append(fst.offsets, len(arcs) + 1 + np.arange(len(pairs)))
    looping = np.flatnonzero(loop_at)
    loops = np.zeros(len(looping), ARC)
    loops["ilabel"], loops["nextstate"] = loop_at[looping], looping
    loops["weight"] = -SELF_LOOP_SCALE * transitions.log_probs[loop_at[looping]]
    arcs = np.insert(np.concatenate([arcs, onward]), offsets[looping], loops)
    offsets[1:] += np.cumsum(loop_at > 0)
    finals = np.append(fst.finals, np.full(len(pairs), np.inf, np.float32))
    return ArrayFst(fst.start, finals, offsets, arcs)


def _hmm_arcs(
    phone: int, pdfs: list[int], transitions: TransitionModel, first_state: int
) -> list[list[tuple[int, int]]]:
    """For each emitting state, (transition id, next state of H) of the arcs that leave it."""
    emitting = transitions.topology.hmms[phone][:-1]
    numbers = [*range(first_state, first_state + len(emitting)), _BETWEEN_PHONES]
    states = []
    for index, state in enumerate(emitting):
        ids = transitions.transition_ids(
            phone, index, pdfs[state.forward_class], pdfs[state.self_loop_class]
        )
        steps = zip(ids, (arc.destination for arc in state.arcs), strict=True)
        states.append([(step, numbers[to]) for step, to in steps if to != index])
    return states


def _self_loops(transitions: TransitionModel) -> tuple[np.ndarray, np.ndarray]:
    """For each transition id, its HMM state's self-loop (or 0), and the cost of not taking it."""
    loops = np.flatnonzero(transitions.is_self_loop)
    loop_of_state = np.zeros(len(transitions.tied_states) + 1, np.int32)  # the last is id 0's
    loop_of_state[transitions.tied_state_of[loops]] = loops
    loop_of = loop_of_state[transitions.tied_state_of]
    staying = np.where(loop_of > 0, np.exp(transitions.log_probs[loop_of]), 0)
    return loop_of, -np.log(np.maximum(1 - staying, 1e-10)).astype(np.float32)
