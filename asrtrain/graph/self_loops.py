"""The last step of a graph: transition costs and self-loops, as Kaldi's add-self-loops."""

import numpy as np

from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.hmm.transitions import TransitionModel


def add_transitions(fst: ArrayFst, transitions: TransitionModel) -> ArrayFst:
    """Add transition costs, and each HMM state's self-loop after the arc that leaves it.

    That is Kaldi's --reorder=true. This modifies `fst`.
    """
    loop_of, costs = _self_loops(transitions), transitions.costs()
    fst.arcs["weight"] += costs[fst.arcs["ilabel"]]
    loop_at, onward = _separate_loops(fst, loop_of[fst.arcs["ilabel"]])

    offsets = np.append(fst.offsets, len(fst.arcs) + 1 + np.arange(len(onward)))
    offsets[1:] += np.cumsum(loop_at > 0)
    arcs = np.zeros(offsets[-1], ARC)
    is_loop = np.zeros(len(arcs), bool)
    is_loop[offsets[:-1][loop_at > 0]] = True
    loops, old = loop_at[loop_at > 0], offsets[fst.num_states]
    arcs["ilabel"][is_loop] = loops
    arcs["weight"][is_loop] = costs[loops]
    arcs["nextstate"][is_loop] = np.flatnonzero(loop_at)
    arcs[:old][~is_loop[:old]] = fst.arcs
    arcs["nextstate"][old:][~is_loop[old:]] = onward
    finals = np.append(fst.finals, np.full(len(onward), np.inf, np.float32))
    return ArrayFst(fst.start, finals, offsets, arcs)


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
