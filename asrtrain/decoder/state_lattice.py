"""What the beam search kept, with labels and costs, ready to be determinised."""

from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.decoder.beam_search import RawLattice
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.lattice.weights import Weights

END = -1  # the word of a link that holds a final weight

_LINK = np.dtype(
    [
        *[(name, "i4") for name in ("source", "target", "label", "word", "frame")],
        *[(name, "f4") for name in ("graph", "acoustic", "extra")],
    ]
)


class StateLattice(NamedTuple):
    """A top-sorted state-level lattice. Token t has the links `links[offsets[t]:offsets[t + 1]]`.

    Link 0 leads to the start and every path ends with an END link. A link's extra cost is what
    taking it adds to the best path from its source.
    """

    offsets: np.ndarray
    links: np.ndarray


def state_lattice(
    raw: RawLattice,
    fst: ArrayFst,
    column_of_label: np.ndarray,
    log_likelihoods: np.ndarray,
    weights: Weights,
    first_piece: int,
) -> StateLattice:
    links, num_tokens = _labelled_links(raw, fst), len(raw.final_costs) + 2
    _count_frames(links, np.zeros(num_tokens, np.int32))
    emitting = np.flatnonzero(links["label"])
    columns = column_of_label[links["label"][emitting]]
    links["acoustic"][emitting] = -log_likelihoods[links["frame"][emitting], columns]
    costs = links["graph"] + links["acoustic"].astype(np.float64) / weights.lm_weight
    costs += weights.word_penalty * ((links["word"] > 0) & (links["word"] < first_piece))
    _compute_extra_costs(links, costs, np.full(num_tokens, np.inf))

    # Links are in topological order, so a token's last link in ranks it among the others.
    last_link_in = np.full(num_tokens, -1)
    np.maximum.at(last_link_in, links["target"], np.arange(len(links)))
    rank = np.empty(num_tokens, np.int32)
    rank[np.argsort(last_link_in, kind="stable")] = np.arange(num_tokens)
    links["source"], links["target"] = rank[links["source"]], rank[links["target"]]
    links = links.take(np.argsort(links["source"], kind="stable"))
    return StateLattice(np.searchsorted(links["source"], np.arange(num_tokens + 1)), links)


def _labelled_links(raw: RawLattice, fst: ArrayFst) -> np.ndarray:
    """The raw lattice's links, with a new first token and a new last one linked in."""
    ends = np.flatnonzero(np.isfinite(raw.final_costs))
    links = np.zeros(1 + len(raw.links) + len(ends), _LINK)
    links["target"][0] = 1
    inner, final = links[1 : -len(ends)], links[-len(ends) :]
    arcs = fst.arcs.take(raw.links["arc"])
    inner["source"], inner["target"] = raw.links["source"] + 1, raw.links["target"] + 1
    inner["label"], inner["word"], inner["graph"] = arcs["ilabel"], arcs["olabel"], arcs["weight"]
    final["source"], final["target"] = ends + 1, len(raw.final_costs) + 1
    final["word"], final["graph"] = END, raw.final_costs[ends]
    return links


@kernel
def _count_frames(links: np.ndarray, frame_of_token: np.ndarray) -> None:
    for i in range(len(links)):
        link = links[i]
        link["frame"] = frame_of_token[link["source"]]
        frame_of_token[link["target"]] = link["frame"] + (link["label"] != 0)


@kernel
def _compute_extra_costs(links: np.ndarray, costs: np.ndarray, to_end: np.ndarray) -> None:
    to_end[-1] = 0.0
    for i in range(len(links) - 1, -1, -1):
        costs[i] += to_end[links[i]["target"]]
        if costs[i] < to_end[links[i]["source"]]:
            to_end[links[i]["source"]] = costs[i]
    for i in range(len(links)):
        links[i]["extra"] = costs[i] - to_end[links[i]["source"]]
