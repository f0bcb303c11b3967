"""Frame-synchronous Viterbi beam search with lattices, as Kaldi's LatticeFasterDecoder.

A token is a graph state at a frame, and a link is a graph arc between two tokens. Both are only
ever appended. Every link into a token comes before any link out of it, so one backward sweep finds
how far each link is from a best path. Costs restart from the best token at each frame, which keeps
float32 exact to about 1e-6 however long the utterance is.
"""

from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.decoder.search_graph import SearchGraph

_TOKEN = np.dtype([("state", "u4"), ("cost", "f4")])
_LINK = np.dtype([("source", "u4"), ("target", "u4"), ("arc", "u4"), ("cost", "f4")])

_FIRST_CAPACITY = 1 << 19
_FULL = -1
_NO_TOKEN = 2**32 - 1
_BINS = 1024
_MIN_ACTIVE = 200
_MAX_BEAM_FACTOR = 3.0  # in beams: how far the search looks for _MIN_ACTIVE tokens
_BEAM_DELTA = 0.5  # Kaldi's --beam-delta: lets a beam that max-active narrowed widen again


class Pruning(NamedTuple):
    beam: float
    lattice_beam: float
    max_active: int


class _Position(NamedTuple):
    frame: int  # rows of the latest costs consumed; -1 before the start's epsilon arcs are followed
    first: int  # the newest frame's first token
    num_tokens: int
    num_links: int


class RawLattice(NamedTuple):
    """The links on paths within the lattice beam (Kaldi's GetRawLattice). Token 0 starts."""

    links: np.ndarray
    final_costs: np.ndarray  # for each token; infinite where no path ends
    is_partial: bool


class BeamSearch:
    """Holds the buffers of one search at a time, and reuses them for the next."""

    def __init__(self, graph: SearchGraph, finals: np.ndarray, pruning: Pruning) -> None:
        self._graph, self._finals, self._pruning = graph, finals, pruning
        self._token_at = np.full(len(graph.states), _NO_TOKEN, np.uint32)
        self._tokens = np.empty(_FIRST_CAPACITY + 1, _TOKEN)
        self._links = np.empty(_FIRST_CAPACITY, _LINK)
        self.init_decoding()

    def init_decoding(self) -> None:
        self._tokens[0] = (self._graph.start, 0.0)
        self._at = _Position(-1, 0, 1, 0)

    def advance_decoding(self, costs: np.ndarray) -> None:
        """Search on, with a float32 matrix of further frames x columns."""
        at = self._advance(costs, self._at._replace(frame=min(self._at.frame, 0)))
        while at.frame < len(costs) and at.first < at.num_tokens:
            at = self._advance(costs, self._make_room(at))
        self._at = at

    def best_path(self) -> tuple[np.ndarray, float]:
        """The arcs up to the best token, and how much more the best path that can end costs."""
        at = self._at
        last = self._tokens[at.first : at.num_tokens]
        if len(last) == 0:
            return np.zeros(0, np.uint32), np.inf
        best, path = int(last["cost"].argmin()), np.empty(at.num_links, np.uint32)
        first = _trace_back(self._tokens, self._links[: at.num_links], at.first + best, path)
        ending = (last["cost"] + self._finals[last["state"]]).min() - last["cost"][best]
        return path[first:], float(ending)

    def raw_lattice(self) -> RawLattice | None:
        """Ends the search. None if no path lasts for all the frames."""
        at = self._at
        last = self._tokens[at.first : at.num_tokens]
        if len(last) == 0:
            return None
        totals = last["cost"] + self._finals[last["state"]]
        is_partial = bool(np.isinf(totals).all())
        if is_partial:
            totals = last["cost"]
        at = self._prune(at, totals - totals.min())
        states = self._tokens["state"][at.first : at.num_tokens]
        ends = np.full(at.num_tokens, np.inf)
        ends[at.first :] = 0 if is_partial else self._finals[states]
        return RawLattice(self._links[: at.num_links].copy(), ends, is_partial)

    def _advance(self, costs: np.ndarray, at: _Position) -> _Position:
        """Search until the frames end, the tokens die out or the buffers are full."""
        scratch = np.empty(len(self._tokens), np.int32), np.empty(self._graph.num_depths, np.int32)
        buffers = self._token_at, self._tokens, self._links, *scratch, np.empty(_BINS, np.int32)
        graph = self._graph.states, self._graph.arcs
        arguments = *graph, costs, *self._pruning, *buffers, *at
        return _Position(*_advance_decoding(*arguments))

    def _make_room(self, at: _Position) -> _Position:
        """Drop the links that no future can bring within the lattice beam, or else grow."""
        capacity, before = len(self._links), at.num_links
        at = self._prune(at, np.zeros(at.num_tokens - at.first, np.float32))
        if at.num_links > capacity // 4 or at.num_links == before:
            self._tokens = np.concatenate([self._tokens, np.empty(capacity, _TOKEN)])
            self._links = np.concatenate([self._links, np.empty(capacity, _LINK)])
        return at

    def _prune(self, at: _Position, last_extra_cost: np.ndarray) -> _Position:
        beam = self._pruning.lattice_beam
        extra_cost = np.full(at.num_tokens, np.inf, np.float32)
        extra_cost[at.first :] = last_extra_cost
        num_links = _prune_links(self._tokens, self._links[: at.num_links], extra_cost, beam)
        links, new_index = self._links[: at.num_links], np.empty(at.num_tokens, np.uint32)
        num_tokens = _close_up(self._tokens, links, num_links, extra_cost, beam, new_index)
        return _Position(at.frame, int(new_index[at.first]), num_tokens, num_links)


@kernel
def _trace_back(tokens: np.ndarray, links: np.ndarray, token: int, path: np.ndarray) -> int:
    """Put the arcs of the best path to a token at the end of `path`, and return its first index."""
    first = len(path)
    for i in range(len(links) - 1, -1, -1):
        link = links[i]
        if link["target"] == token and link["cost"] == tokens[token]["cost"]:
            first -= 1
            path[first], token = link["arc"], int(link["source"])
    return first


@kernel
def _prune_links(tokens: np.ndarray, links: np.ndarray, extra_cost: np.ndarray, beam: float) -> int:
    """Gather the links within the beam at the end of `links`, and return how many they are.

    A token's extra cost is how much more than the best path the best path through it costs.
    """
    kept = len(links)
    for i in range(len(links) - 1, -1, -1):
        link = links[i]
        if extra_cost[link["target"]] <= beam:
            through = extra_cost[link["target"]] + (link["cost"] - tokens[link["target"]]["cost"])
            if through <= beam:
                if through < extra_cost[link["source"]]:
                    extra_cost[link["source"]] = through
                kept -= 1
                links[kept] = link
    return len(links) - kept


@kernel
def _close_up(
    tokens: np.ndarray,
    links: np.ndarray,
    num_links: int,
    extra_cost: np.ndarray,
    beam: float,
    new_index: np.ndarray,
) -> int:
    """Move what `_prune_links` kept to the front, and return the number of tokens."""
    kept = 0
    for t in range(len(extra_cost)):
        new_index[t] = kept
        if extra_cost[t] <= beam:
            tokens[kept] = tokens[t]
            kept += 1
    for i in range(num_links):
        links[i] = links[len(links) - num_links + i]
        link = links[i]
        link["source"], link["target"] = new_index[link["source"]], new_index[link["target"]]
    return kept


@kernel
def _advance_decoding(
    states: np.ndarray,
    arcs: np.ndarray,
    costs: np.ndarray,
    beam: float,
    lattice_beam: float,
    max_active: int,
    token_at: np.ndarray,
    tokens: np.ndarray,
    links: np.ndarray,
    next_waiting: np.ndarray,
    first_waiting: np.ndarray,
    histogram: np.ndarray,
    frame: int,
    first: int,
    num_tokens: int,
    num_links: int,
) -> tuple[int, int, int, int]:
    near = np.float32(lattice_beam)
    while frame < len(costs) and first < num_tokens:
        if frame < 0:
            token_at[tokens[0]["state"]] = 0
            new_first, end, new_links, cutoff = first, num_tokens, num_links, np.float32(np.inf)
        else:
            best, width = _get_cutoff(tokens[first:num_tokens], beam, max_active, histogram)
            new_first = num_tokens
            end, new_links, cutoff = _process_emitting(
                states, arcs, costs[frame], token_at, tokens, links,
                first, num_tokens, num_links, first + best, width, near,
            )  # fmt: skip
        if new_links != _FULL:
            end, new_links = _process_nonemitting(
                states, arcs, token_at, tokens, links, next_waiting, first_waiting,
                new_first, end, new_links, cutoff, near,
            )  # fmt: skip
        for t in range(new_first, end):
            token_at[tokens[t]["state"]] = _NO_TOKEN
        if new_links == _FULL:
            break  # The unfinished frame is forgotten, and searched again once there is room.
        frame, first, num_tokens, num_links = frame + 1, new_first, end, new_links
    return frame, first, num_tokens, num_links


@kernel
def _get_cutoff(
    tokens: np.ndarray, beam: float, max_active: int, histogram: np.ndarray
) -> tuple[int, float]:
    """The best token, and the beam that leaves between _MIN_ACTIVE and `max_active` tokens."""
    best, lowest, highest = 0, tokens[0]["cost"], tokens[0]["cost"]
    for t in range(len(tokens)):
        cost = tokens[t]["cost"]
        if cost < lowest:
            best, lowest = t, cost
        highest = cost if cost > highest else highest
    fewest = min(_MIN_ACTIVE, max_active)
    if len(tokens) <= fewest:
        return best, _MAX_BEAM_FACTOR * beam
    step = (min(np.float64(highest - lowest), _MAX_BEAM_FACTOR * beam) + 1e-3) / _BINS
    per_step = 1 / step
    for i in range(_BINS):
        histogram[i] = 0
    for t in range(len(tokens)):
        place = (tokens[t]["cost"] - lowest) * per_step
        if place < _BINS:
            histogram[np.uint32(place)] += 1
    count = 0
    for i in range(_BINS):
        count += histogram[i]
        width = (i + 1) * step
        if count >= max_active or (count >= fewest and width >= beam):
            return best, width
    return best, beam if count >= fewest else _MAX_BEAM_FACTOR * beam


@kernel
def _process_emitting(
    states: np.ndarray,
    arcs: np.ndarray,
    costs: np.ndarray,
    token_at: np.ndarray,
    tokens: np.ndarray,
    links: np.ndarray,
    first: int,
    end: int,
    num_links: int,
    best: int,
    width: float,
    lattice_beam: np.float32,
) -> tuple[int, int, np.float32]:
    """Follow the emitting arcs. Returns the counts, and the new frame's cutoff."""
    lowest, reach = tokens[best]["cost"], np.float32(width + _BEAM_DELTA)
    # The best token's arcs give a tight cutoff before any token is made.
    cutoff, state = np.float32(np.inf), states[tokens[best]["state"]]
    for i in range(state["first"], state["first_epsilon"]):
        cutoff = min(cutoff, arcs[i]["weight"] + costs[arcs[i]["column"]] + reach)
    num_tokens = end
    for t in range(first, end):
        so_far = tokens[np.uint32(t)]["cost"] - lowest
        if so_far > width:
            continue
        state = states[tokens[np.uint32(t)]["state"]]
        if num_links + state["end"] - state["first"] > len(links):
            return num_tokens, _FULL, cutoff
        for i in range(state["first"], state["first_epsilon"]):
            arc = arcs[i]
            cost = so_far + arc["weight"] + costs[arc["column"]]
            if cost <= cutoff and cost < np.inf:
                cutoff = min(cutoff, cost + reach)
                num_tokens, num_links = _find_or_add_token(
                    token_at, tokens, links, num_tokens, num_links, t, arc, cost, lattice_beam
                )
    return num_tokens, num_links, cutoff


@kernel
def _process_nonemitting(
    states: np.ndarray,
    arcs: np.ndarray,
    token_at: np.ndarray,
    tokens: np.ndarray,
    links: np.ndarray,
    next_waiting: np.ndarray,
    first_waiting: np.ndarray,
    first: int,
    num_tokens: int,
    num_links: int,
    cutoff: np.float32,
    lattice_beam: np.float32,
) -> tuple[int, int]:
    """Follow the epsilon arcs in order of depth, so that each token is expanded only once."""
    for depth in range(len(first_waiting)):
        first_waiting[depth] = -1
    listed = first
    for depth in range(len(first_waiting)):
        for new in range(listed, num_tokens):
            state = states[tokens[np.uint32(new)]["state"]]
            if state["first_epsilon"] < state["end"]:
                next_waiting[new] = first_waiting[state["depth"]]
                first_waiting[state["depth"]] = new
        listed = num_tokens
        t = np.int64(first_waiting[depth])
        while t >= 0:
            state = states[tokens[t]["state"]]
            if num_links + state["end"] - state["first"] > len(links):
                return num_tokens, _FULL
            for i in range(state["first_epsilon"], state["end"]):
                cost = tokens[t]["cost"] + arcs[i]["weight"]
                if cost < cutoff:
                    num_tokens, num_links = _find_or_add_token(
                        token_at, tokens, links, num_tokens, num_links,
                        t, arcs[i], cost, lattice_beam,
                    )  # fmt: skip
            t = np.int64(next_waiting[t])
    return num_tokens, num_links


@kernel
def _find_or_add_token(
    token_at: np.ndarray,
    tokens: np.ndarray,
    links: np.ndarray,
    num_tokens: int,
    num_links: int,
    source: int | np.int64,
    arc: np.void,
    cost: np.float32,
    lattice_beam: np.float32,
) -> tuple[int, int]:
    """Reach an arc's target. Each token comes with a link, so room for links is room for both.

    A spare token and link are always written, and kept or not by the counts. Branches here would
    be hard to predict, and would make numba count references to the arrays on every call.
    """
    state, spare = arc["target"], np.uint32(num_tokens)
    tokens[spare]["state"], tokens[spare]["cost"] = state, cost
    target = token_at[state] = min(token_at[state], spare)
    lowest = tokens[target]["cost"] = min(tokens[target]["cost"], cost)
    link = links[np.uint32(num_links)]
    link["source"], link["target"], link["arc"], link["cost"] = source, target, arc["origin"], cost
    return num_tokens + (target == spare), num_links + bool(cost - lowest <= lattice_beam)
