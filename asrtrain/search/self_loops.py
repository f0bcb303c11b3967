"""The last step of a graph: transition costs and self-loops."""

import numpy as np

from asrtrain.hmm.transitions import TransitionModel
from asrtrain.search.fst_arrays import ARC, ArrayFst

SELF_LOOP_SCALE = 0.1


def add_transitions(fst: ArrayFst, transitions: TransitionModel) -> ArrayFst:
    """Add transition costs, and each HMM state's self-loop after the arc that leaves it.

    That order is Kaldi's. Where arcs that need different loops meet, each loop gets a state
    of its own on the way in. The arcs of `fst` are changed in place.
    """
    loop_of, leaving_costs = _self_loops(transitions)
    arcs = fst.arcs
    # The share of an arc's cost that is due to the self-loop is scaled as the loop's own is.
    costs = -transitions.log_probs - (1 - SELF_LOOP_SCALE) * leaving_costs
    arcs["weight"] += np.where(arcs["ilabel"] > 0, costs[arcs["ilabel"]], 0)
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


def _self_loops(transitions: TransitionModel) -> tuple[np.ndarray, np.ndarray]:
    """For each transition id, its HMM state's self-loop (or 0), and the cost of not taking it."""
    loops = np.flatnonzero(transitions.is_self_loop)
    loop_of_state = np.zeros(len(transitions.tied_states) + 1, np.int32)  # the last is id 0's
    loop_of_state[transitions.tied_state_of[loops]] = loops
    loop_of = loop_of_state[transitions.tied_state_of]
    staying = np.where(loop_of > 0, np.exp(transitions.log_probs[loop_of]), 0)
    return loop_of, -np.log(np.maximum(1 - staying, 1e-10)).astype(np.float32)
