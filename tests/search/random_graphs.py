"""Small random graphs, and what brute force says about them."""

import numpy as np

from asrtrain.decoder.decoder import Decoder
from asrtrain.decoder.options import SearchOptions
from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.lattice.weights import Weights

NUM_LABELS = 4
COLUMNS = np.arange(NUM_LABELS + 1) - 1


def fst_of(finals, rows, start=0):
    """Each row is (source, input label, word, weight, target)."""
    arcs = np.array([tuple(row[1:]) for row in rows], ARC)
    return ArrayFst.from_arcs(start, finals, [row[0] for row in rows], arcs)


def decoder_for(fst, lm_weight=10.0, word_penalty=0.0, columns=COLUMNS, **options):
    options = {"beam": 1e4, "lattice_beam": 1e4, **options}
    return Decoder(fst, columns, SearchOptions(Weights(lm_weight, word_penalty), **options))


def random_fst(rng, num_states=5, num_arcs=12, num_words=2):
    """It has epsilon arcs with words and with negative weights, in no order of state."""
    rank, rows = rng.permutation(num_states), []
    for _ in range(num_arcs):
        source, target = rng.integers(num_states, size=2)
        is_epsilon = rank[source] < rank[target] and rng.random() < 0.5
        label = 0 if is_epsilon else rng.integers(1, NUM_LABELS + 1)
        word = rng.integers(1, num_words + 1) if rng.random() < 0.35 else 0
        rows.append((source, label, word, rng.uniform(-0.5, 3), target))
    finals = np.where(rng.random(num_states) < 0.4, rng.uniform(0, 2, num_states), np.inf)
    return fst_of(finals, rows, start=rng.integers(num_states))


def word_loop(num_words, num_labels=NUM_LABELS):
    """Any sequence of words, each of which is one label for one frame or more."""
    rows = []
    for word in range(1, num_words + 1):
        label = (word - 1) % num_labels + 1
        rows += [(0, label, word, 1.0, word), (word, label, 0, 0.1, word), (word, 0, 0, 0.0, 0)]
    return fst_of([0.0] + [np.inf] * num_words, rows)


def random_scores(rng, frames, columns=NUM_LABELS):
    return rng.normal(0, 8, (frames, columns)).astype(np.float32)


def brute_force(fst, scores, weights):
    """Walk every path. Returns {words: (cost, graph, acoustic, labels)}, and if it is partial."""
    complete, unfinished = {}, {}

    def offer(table, words, graph, acoustic, labels):
        cost = graph + acoustic / weights.lm_weight + weights.word_penalty * len(words)
        if cost < table.get(words, (np.inf,))[0]:
            table[words] = cost, graph, acoustic, labels

    def walk(state, words, graph, acoustic, labels):
        if len(labels) == len(scores):
            offer(complete, words, graph + float(fst.finals[state]), acoustic, labels)
            offer(unfinished, words, graph, acoustic, labels)
        leaving = fst.arcs[fst.offsets[state] : fst.offsets[state + 1]].tolist()
        for label, word, weight, target in leaving:
            said = (*words, word) if word else words
            if label == 0:
                walk(target, said, graph + weight, acoustic, labels)
            elif len(labels) < len(scores):
                score = float(scores[len(labels), label - 1])
                walk(target, said, graph + weight, acoustic - score, (*labels, label))

    walk(fst.start, (), 0.0, 0.0, ())
    return complete or unfinished, not complete


def path_cost(hypothesis, weights):
    penalty = weights.word_penalty * len(hypothesis.words)
    return hypothesis.graph_cost + hypothesis.acoustic_cost / weights.lm_weight + penalty
