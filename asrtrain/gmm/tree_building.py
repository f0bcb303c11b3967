"""Growing a triphone tree: questions from clustering the phones, then greedy splits."""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrtrain.gmm.am_diag_gmm import means_and_variances
from asrtrain.gmm.estimation import variance_floor
from asrtrain.gmm.tree_stats import TreeStats
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.tree import PDF_CLASS, Node, Split, Table, Tree

LEFT, CENTRE, RIGHT, CLASS = range(4)
_MIN_LEAF_FRAMES = 100
# Scripts with thousands of letters have too many to cluster, and most are too rare to ask about.
_MAX_CLUSTERED_SETS = 256

Questions = list[frozenset[int]]


def phone_questions(stats: TreeStats, phone_sets: Sequence[Sequence[int]], dim: int) -> Questions:
    """Every cluster met while merging the phone sets by their sound, once for each pdf class.

    A left neighbour matters by how it ends, and a right one by how it starts.
    """
    from scipy.cluster.hierarchy import linkage  # slow to import

    set_of = {phone: index for index, phones in enumerate(phone_sets) for phone in phones}
    sets = np.array([set_of[phone] for phone in stats.contexts[:, CENTRE].tolist()])
    deviations = np.sqrt(variance_floor(stats.sums.sum(axis=0), dim))
    questions: Questions = []
    for pdf_class in np.unique(stats.contexts[:, CLASS]):
        rows = stats.contexts[:, CLASS] == pdf_class
        seen, sums = _sum_by(sets[rows], stats.sums[rows])
        common = np.argsort(-sums[:, 0], kind="stable")[:_MAX_CLUSTERED_SETS]
        clusters = [frozenset(phone_sets[index]) for index in seen[common]]
        if len(clusters) > 1:
            means = means_and_variances(sums[common], dim)[0] / deviations
            for first, second in linkage(means, "ward")[:-1, :2].astype(int):
                clusters.append(clusters[first] | clusters[second])
        questions += clusters
    return list(dict.fromkeys(questions))


def build_tree(
    stats: TreeStats,
    phone_sets: Sequence[Sequence[int]],
    topology: Topology,
    questions: Questions,
    num_leaves: int,
    dim: int,
) -> tuple[Tree, np.ndarray]:
    """The tree, and the statistics of each of its pdfs.

    Each pdf class of each phone set starts as a leaf. The split that gains most likelihood comes
    next, until there are `num_leaves` or no split leaves enough frames on both sides.
    """
    splitter = _Splitter(stats, questions, max(topology.hmms) + 1, dim)
    roots = []
    for phones in phone_sets:
        rows = np.flatnonzero(np.isin(stats.contexts[:, CENTRE], phones))
        classes = range(max(map(topology.num_pdf_classes, phones)))
        roots.append([_Cluster(rows[stats.contexts[rows, CLASS] == number]) for number in classes])
    splitter.grow(list(itertools.chain(*roots)), num_leaves)
    leaf_sums: list[np.ndarray] = []

    def node_of(cluster: _Cluster) -> Node:
        if cluster.division is None:
            leaf_sums.append(stats.sums[cluster.rows].sum(axis=0))
            return len(leaf_sums) - 1
        key, question, yes, no = cluster.division
        return Split(key, questions[question], node_of(yes), node_of(no))

    tables = [Table(PDF_CLASS, tuple(map(node_of, clusters))) for clusters in roots]
    return Tree(3, CENTRE, _choose_set(phone_sets, tables)), np.array(leaf_sums)


def _choose_set(phone_sets: Sequence[Sequence[int]], nodes: Sequence[Node]) -> Node:
    """Halve the sets until one is left. A table of phones would store each node many times."""
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    yes = _choose_set(phone_sets[:half], nodes[:half])
    no = _choose_set(phone_sets[half:], nodes[half:])
    return Split(CENTRE, frozenset(itertools.chain(*phone_sets[:half])), yes, no)


class _Division(NamedTuple):
    key: int
    question: int
    yes: "_Cluster"
    no: "_Cluster"


@dataclass
class _Cluster:
    rows: np.ndarray
    division: _Division | None = None


class _Splitter:
    def __init__(self, stats: TreeStats, questions: Questions, num_phones: int, dim: int) -> None:
        self._stats, self._dim = stats, dim
        self._floor = variance_floor(stats.sums.sum(axis=0), dim)
        self._answers = np.zeros((len(questions), num_phones), bool)
        for row, phones in zip(self._answers, questions, strict=True):
            row[list(phones)] = True

    def grow(self, leaves: list[_Cluster], num_leaves: int) -> None:
        queue: list[tuple[float, int, int, int, _Cluster]] = []
        order = itertools.count()

        def consider(leaf: _Cluster) -> None:
            gain, key, question = max(self._best(leaf.rows, key) for key in (LEFT, CENTRE, RIGHT))
            if gain > 0:
                heapq.heappush(queue, (-gain, next(order), key, question, leaf))

        for leaf in leaves:
            consider(leaf)
        for _ in range(num_leaves - len(leaves)):
            if not queue:
                break
            _, _, key, question, leaf = heapq.heappop(queue)
            said_yes = self._answers[question, self._stats.contexts[leaf.rows, key]]
            yes, no = _Cluster(leaf.rows[said_yes]), _Cluster(leaf.rows[~said_yes])
            leaf.division = _Division(key, question, yes, no)
            consider(yes)
            consider(no)

    def _best(self, rows: np.ndarray, key: int) -> tuple[float, int, int]:
        """(gain in log-likelihood, key, question) for the best question about one position."""
        if len(rows) < 2:
            return 0.0, key, 0
        phones, sums = _sum_by(self._stats.contexts[rows, key], self._stats.sums[rows])
        answers, total = self._answers[:, phones].astype(np.float64), sums.sum(axis=0)
        frames = answers @ sums[:, 0]
        allowed = np.flatnonzero(np.minimum(frames, total[0] - frames) >= _MIN_LEAF_FRAMES)
        if not len(allowed):
            return 0.0, key, 0
        yes = answers[allowed] @ sums
        gains = self._fit(yes) + self._fit(total - yes) - self._fit(total)
        return float(gains.max()), key, int(allowed[gains.argmax()])

    def _fit(self, sums: np.ndarray) -> np.ndarray:
        """The log-likelihood of frames under their own Gaussian, less a constant for each."""
        variances = np.maximum(means_and_variances(sums, self._dim)[1], self._floor)
        return -sums[..., 0] * np.log(variances).sum(axis=-1) / 2


def _sum_by(labels: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return distinct, np.add.reduceat(sums[order], starts)
