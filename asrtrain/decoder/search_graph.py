"""A decoding graph laid out for the beam search."""

from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.base.errors import UserError
from asrtrain.graph.fst_arrays import ArrayFst

# Unsigned, so that numba indexes with them without testing for a negative index.
_STATE = np.dtype([("first", "u4"), ("first_epsilon", "u4"), ("end", "u4"), ("depth", "u4")])
_ARC = np.dtype([("column", "u4"), ("weight", "f4"), ("target", "u4"), ("origin", "u4")])


class SearchGraph(NamedTuple):
    """HCLG with each state's emitting arcs first, and then its epsilon arcs.

    A state's depth is the longest run of epsilon arcs into it. An arc's origin is its index in
    the FST, and its weight includes the word penalty.
    """

    start: int
    num_depths: int
    states: np.ndarray
    arcs: np.ndarray


def search_graph(
    fst: ArrayFst, column_of_label: np.ndarray, word_penalty: float, first_piece: int
) -> SearchGraph:
    if fst.start < 0:
        raise UserError("the graph is empty. Make it again.")
    if (label := fst.arcs["ilabel"].max(initial=0)) >= len(column_of_label):
        raise UserError(
            f"the graph has input label {label}, but the model's end at "
            f"{len(column_of_label) - 1}. Make the graph with this model."
        )
    states, arcs = np.zeros(fst.num_states, _STATE), np.empty(len(fst.arcs), _ARC)
    _lay_out(fst.offsets, fst.arcs, column_of_label, float(word_penalty), first_piece, states, arcs)
    if not _find_depths(states, arcs, np.zeros((2, fst.num_states), np.int32)):
        raise UserError(
            "the graph has a cycle of epsilon arcs. Check the lexicon for words "
            "without phones, or remove the cycle with fstrmepsilon."
        )
    return SearchGraph(fst.start, int(states["depth"].max()) + 1, states, arcs)


@kernel
def _lay_out(
    offsets: np.ndarray,
    given: np.ndarray,
    column_of_label: np.ndarray,
    word_penalty: float,
    first_piece: int,
    states: np.ndarray,
    arcs: np.ndarray,
) -> None:
    for s in range(len(states)):
        first, end = offsets[s], offsets[s + 1]
        front, back = first, end
        for i in range(first, end):
            if given[i]["ilabel"] != 0:
                arc = arcs[front]
                front += 1
            else:
                back -= 1
                arc = arcs[back]
            arc["column"] = column_of_label[given[i]["ilabel"]]
            ends_word = 0 < given[i]["olabel"] < first_piece
            arc["weight"] = given[i]["weight"] + (word_penalty if ends_word else 0.0)
            arc["target"], arc["origin"] = given[i]["nextstate"], i
        states[s]["first"], states[s]["first_epsilon"], states[s]["end"] = first, front, end


@kernel
def _find_depths(states: np.ndarray, arcs: np.ndarray, scratch: np.ndarray) -> bool:
    """Visit the states in topological order of the epsilon arcs. False if they have a cycle."""
    unseen_arcs, queue = scratch[0], scratch[1]
    for s in range(len(states)):
        for i in range(states[s]["first_epsilon"], states[s]["end"]):
            unseen_arcs[arcs[i]["target"]] += 1
    done = queued = 0
    for s in range(len(states)):
        if unseen_arcs[s] == 0:
            queue[queued] = s
            queued += 1
    while done < queued:
        state = states[queue[done]]
        done += 1
        for i in range(state["first_epsilon"], state["end"]):
            target = arcs[i]["target"]
            if states[target]["depth"] <= state["depth"]:
                states[target]["depth"] = state["depth"] + 1
            unseen_arcs[target] -= 1
            if unseen_arcs[target] == 0:
                queue[queued] = target
                queued += 1
    return done == len(states)
