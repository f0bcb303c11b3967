"""Viterbi search through a graph in which every arc consumes one frame."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.graph.training_graphs import StateGraph

# Above this many states the beam narrows, which bounds the time that a frame takes.
_MAX_ACTIVE = 3000
_SPARE_LINKS = 8_000_000


class Trellis(NamedTuple):
    """A search in progress. A token is the best path to a state, and a link is one of its arcs."""

    counts: np.ndarray  # of tokens and of links
    settings: np.ndarray  # the acoustic scale, the beam, and the beam as now narrowed
    tokens: np.ndarray  # rows of (state, last link)
    token_costs: np.ndarray
    links: np.ndarray  # rows of (previous link, arc)
    arrivals: np.ndarray  # for each state, the best (link, arc) that reaches it in this frame
    arrival_costs: np.ndarray
    arrived: np.ndarray  # the states that this frame has reached


class BestPath(NamedTuple):
    arcs: np.ndarray
    cost: float


# Calls `advance` for each frame. It may score only the pdfs that the tokens' arcs carry.
Advance = Callable[[StateGraph, Trellis], None]


def best_path(
    graph: StateGraph, advance_all: Advance, num_frames: int, acoustic_scale: float, beam: float
) -> BestPath | None:
    """The cheapest path that ends in a final state, or None if the beam holds none."""
    trellis = _start(len(graph.final_costs), num_frames, acoustic_scale, beam)
    advance_all(graph, trellis)
    count = trellis.counts[0]
    costs = trellis.token_costs[:count] + graph.final_costs[trellis.tokens[:count, 0]]
    if not np.isfinite(costs).any():
        return None
    best = costs.argmin()
    arcs = np.empty(num_frames, np.int32)
    _trace_back(trellis.links, trellis.tokens[best, 1], arcs)
    return BestPath(arcs, float(costs[best]))


def through_matrix(log_likelihoods: np.ndarray) -> Advance:
    """Scores frames from a frames x pdfs matrix."""
    matrix = np.require(log_likelihoods, np.float32, ["C", "W"])
    return lambda graph, trellis: _advance_through(graph, trellis, matrix)


def _start(num_states: int, num_frames: int, acoustic_scale: float, beam: float) -> Trellis:
    capacity = min((num_frames + 1) * num_states, 4 * (num_frames + num_states) + _SPARE_LINKS)
    tokens = np.empty((num_states, 2), np.int32)
    tokens[0] = 0, -1
    return Trellis(
        counts=np.array([1, 0]),
        settings=np.array([acoustic_scale, beam, beam], np.float64),
        tokens=tokens,
        token_costs=np.zeros(num_states),
        links=np.empty((capacity, 2), np.int32),
        arrivals=np.empty((num_states, 2), np.int32),
        arrival_costs=np.full(num_states, np.inf),
        arrived=np.empty(num_states, np.int32),
    )


@kernel
def _advance_through(graph: StateGraph, trellis: Trellis, matrix: np.ndarray) -> None:
    for frame in range(len(matrix)):
        advance(graph, trellis, matrix[frame])


@kernel
def advance(graph: StateGraph, trellis: Trellis, log_likelihoods: np.ndarray) -> None:
    """Consume one frame."""
    counts, settings, tokens, token_costs, links, arrivals, arrival_costs, arrived = trellis
    if counts[1] + len(arrivals) > len(links):
        _drop_dead_links(counts, tokens, links)
    reached, best = 0, np.inf
    for token in range(counts[0]):
        state = tokens[token, 0]
        for arc in range(graph.first_arcs[state], graph.first_arcs[state + 1]):
            acoustic = settings[0] * log_likelihoods[graph.pdfs[arc]]
            cost = token_costs[token] + graph.costs[arc] - acoustic
            destination = graph.destinations[arc]
            if cost < arrival_costs[destination]:
                if arrival_costs[destination] == np.inf:
                    arrived[reached] = destination
                    reached += 1
                arrival_costs[destination] = cost
                arrivals[destination, 0], arrivals[destination, 1] = tokens[token, 1], arc
                best = min(best, cost)
    kept = 0
    for index in range(reached):
        state, link = arrived[index], counts[1] + kept
        if arrival_costs[state] <= best + settings[2]:
            links[link, 0], links[link, 1] = arrivals[state, 0], arrivals[state, 1]
            tokens[kept, 0], tokens[kept, 1] = state, link
            token_costs[kept] = arrival_costs[state]
            kept += 1
        arrival_costs[state] = np.inf
    counts[0] = kept
    counts[1] += kept
    settings[2] = min(settings[1], settings[2] * (0.9 if kept > _MAX_ACTIVE else 1.02))


@kernel
def _drop_dead_links(counts: np.ndarray, tokens: np.ndarray, links: np.ndarray) -> None:
    """Close up the links on the tokens' paths. If they still fill the table, end the search."""
    moved_to = np.zeros(counts[1], np.int32)
    for token in range(counts[0]):
        link = tokens[token, 1]
        while link >= 0 and not moved_to[link]:
            moved_to[link] = 1
            link = links[link, 0]
    alive = 0
    for link in range(counts[1]):
        if moved_to[link]:
            previous = links[link, 0]
            links[alive, 0] = moved_to[previous] if previous >= 0 else -1
            links[alive, 1] = links[link, 1]
            moved_to[link] = alive
            alive += 1
    for token in range(counts[0]):
        tokens[token, 1] = moved_to[tokens[token, 1]]
    counts[1] = alive
    if 4 * alive > 3 * len(links):
        counts[0] = counts[1] = 0


@kernel
def _trace_back(links: np.ndarray, link: int, arcs: np.ndarray) -> None:
    for frame in range(len(arcs) - 1, -1, -1):
        arcs[frame] = links[link, 1]
        link = links[link, 0]
