"""Forward-backward on a CPU. Each function gives log probabilities, and the pdfs' posteriors."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.base.lanes import LANES, load, spread, store
from asrtrain.tasks.chain.denominator import STAY, Denominator, SparseRows
from asrtrain.tasks.chain.numerators import IMPOSSIBLE, Numerators

_LOG_STAY = math.log(STAY)


def denominator(
    graph: Denominator, likelihoods: np.ndarray, steps: np.ndarray, leak: float, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """For likelihoods [windows, steps, pdfs]. The result does not depend on `threads`."""
    log_probs, posteriors = np.empty(len(steps)), np.empty_like(likelihoods)

    def run(first: int) -> None:
        group = slice(first, first + LANES)
        outputs = log_probs[group], posteriors[group]
        _denominator(graph, likelihoods[group], steps[group], leak, *outputs)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, range(0, len(steps), LANES)))
    return log_probs, posteriors


@kernel
def _denominator(
    graph: Denominator,
    likelihoods: np.ndarray,
    steps: np.ndarray,
    leak: float,
    log_probs: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    """Up to LANES windows side by side."""
    windows, length, pdfs = likelihoods.shape
    lanes = np.ones((length, pdfs, LANES), np.float32)
    ending = np.zeros((length, LANES), np.float32)
    for window in range(windows):
        ending[steps[window] - 1, window] = 1
        for t in range(steps[window]):
            for pdf in range(pdfs):
                lanes[t, pdf, window] = likelihoods[window, t, pdf]
    entered, stayed, totals = _forward(graph, lanes, leak)
    occupancies = _backward(graph, lanes, leak, entered, stayed, totals, ending)
    for window in range(windows):
        log_probs[window] = np.log(totals[: steps[window], window].astype(np.float64)).sum()
        log_probs[window] += (steps[window] + 1) * math.log1p(leak)
        for t in range(length):
            for pdf in range(pdfs):
                posteriors[window, t, pdf] = occupancies[t, pdf, window]


@kernel
def _forward(
    graph: Denominator, likelihoods: np.ndarray, leak: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What enters each state at each step, what stays in it, and their total.

    After a step, the share `leak` of that total jumps to any state. Alpha is scaled to sum to 1.
    """
    length, states = len(likelihoods), len(graph.initial)
    all_entered = np.empty((length, states, LANES), np.float32)
    all_stayed, totals = np.empty_like(all_entered), np.empty((length, LANES), np.float32)
    alpha = np.empty((states, LANES), np.float32)
    leaked = graph.initial * np.float32(leak / (1 + leak))
    for state in range(states):
        store(alpha, state, spread(graph.initial[state]))
    for t in range(length):
        emitted, entered, stayed, total = likelihoods[t], all_entered[t], all_stayed[t], spread(0)
        _multiply(graph.incoming, alpha, entered)
        for state in range(states):
            enters = load(entered, state) * load(emitted, graph.entry_pdfs[state])
            stays = load(alpha, state) * load(emitted, graph.loop_pdfs[state])
            stays = stays * graph.loop_probs[state]
            store(entered, state, enters)
            store(stayed, state, stays)
            total += enters + stays
        store(totals, t, total)
        scale = 1 / (total * (1 + leak))
        for state in range(states):
            reached = load(entered, state) + load(stayed, state)
            store(alpha, state, reached * scale + leaked[state])
    return all_entered, all_stayed, totals


@kernel
def _backward(
    graph: Denominator,
    likelihoods: np.ndarray,
    leak: float,
    all_entered: np.ndarray,
    all_stayed: np.ndarray,
    totals: np.ndarray,
    ending: np.ndarray,
) -> np.ndarray:
    """The posteriors. A lane's beta is zero until it gets to its own last step."""
    states, occupancies = len(graph.initial), np.zeros_like(likelihoods)
    by_entering = np.zeros((states, LANES), np.float32)
    by_staying, arrivals = np.zeros_like(by_entering), np.empty_like(by_entering)
    for t in range(len(likelihoods) - 1, -1, -1):
        emitted, entered, stayed = likelihoods[t], all_entered[t], all_stayed[t]
        occupancy, ends, anywhere = occupancies[t], load(ending, t), spread(0)
        for state in range(states):
            beta = load(by_entering, state) + load(by_staying, state) + ends
            store(by_staying, state, beta)
            anywhere += beta * graph.initial[state]
        scale = 1 / (load(totals, t) * (1 + leak))
        for state in range(states):
            beta = (load(by_staying, state) + anywhere * leak) * scale
            entry, loop = graph.entry_pdfs[state], graph.loop_pdfs[state]
            store(occupancy, entry, load(occupancy, entry) + load(entered, state) * beta)
            store(occupancy, loop, load(occupancy, loop) + load(stayed, state) * beta)
            store(arrivals, state, beta * load(emitted, entry))
            store(by_staying, state, beta * load(emitted, loop) * graph.loop_probs[state])
        _multiply(graph.outgoing, arrivals, by_entering)
    return occupancies


@kernel
def _multiply(matrix: SparseRows, vector: np.ndarray, product: np.ndarray) -> None:
    offsets, columns, values = matrix
    for row in range(len(product)):
        total = spread(0)
        for arc in range(offsets[row], offsets[row + 1]):
            total += load(vector, columns[arc]) * values[arc]
        store(product, row, total)


@kernel
def numerator(
    chains: Numerators, scores: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For log-likelihoods [windows, steps, pdfs]. Few phones are open at a step, so it is cheap."""
    log_probs, posteriors = np.empty(len(steps)), np.zeros_like(scores)
    phones = chains.end.shape[1]
    for w in range(len(steps)):
        alpha = np.full((steps[w], phones + 1), IMPOSSIBLE)  # the last column is before phone 0
        entering = np.zeros((steps[w], phones))  # the share of alpha that has just entered
        for t in range(steps[w]):
            for i in range(phones):
                if not chains.earliest[w, i] <= t < chains.end[w, i]:
                    continue
                enters, stays = (
                    chains.first_entry_log_probs[w, i],
                    chains.first_loop_log_probs[w, i],
                )
                if t:
                    enters = alpha[t - 1, i - 1] + chains.entry_log_probs[w, i]
                    stays = alpha[t - 1, i] + _LOG_STAY
                enters += scores[w, t, chains.entry_pdfs[w, i]]
                alpha[t, i] = np.logaddexp(enters, stays + scores[w, t, chains.loop_pdfs[w, i]])
                entering[t, i] = math.exp(enters - alpha[t, i])

        best = alpha[-1].max()
        log_probs[w] = best + math.log(np.exp(alpha[-1] - best).sum())
        occupancy = np.exp(alpha[-1] - log_probs[w])
        for t in range(steps[w] - 1, -1, -1):
            for i in range(phones):
                entered = occupancy[i] * entering[t, i]
                occupancy[i] -= entered
                posteriors[w, t, chains.entry_pdfs[w, i]] += entered
                posteriors[w, t, chains.loop_pdfs[w, i]] += occupancy[i]
                occupancy[i - 1] += entered
    return log_probs, posteriors
