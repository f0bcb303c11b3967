"""Kaldi's lattice-determinize-pruned: a word lattice with the best path of each word sequence.

A state of the word lattice stands for all the tokens that one word sequence reaches. The best paths
to them share a trunk, which is already on the arcs, and then branch: the state is that tree of
branches, whose leaves are links with the sequence's last word. States with like trees are merged.

Determinising can take exponential time. So states are expanded in order of their best complete
path, each expansion is followed through to the end, and the work has a budget. When that runs out
the result is simply the lattice of a narrower beam.
"""

import heapq
import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.decoder.state_lattice import END, StateLattice
from asrtrain.lattice.lattice import LATTICE_ARC, Lattice

# A tree lists parents before their children, and -1 is no node.
_NODE = np.dtype([("link", "i4"), ("parent", "i4"), ("is_leaf", "i4")])
# While a tree grows, `sibling` chains the leaves of one word and `copy` is for _extract_subtree.
_GROWING = np.dtype(
    [("link", "i4"), ("parent", "i4"), ("sibling", "i4"), ("copy", "i4"), ("extra", "f8")]
)

_ARCS_PER_FRAME = 10
_NODES_PER_FRAME = 20_000
_FREE_FRAMES = 100  # added to the budget, for the sake of short utterances
_STEPS_PER_COST = 1 << 14  # trees are alike if their graph costs round to the same steps
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(eq=False)
class _State:
    tree: np.ndarray | None  # None once it has been expanded
    first_token: int  # grows along every arc
    pushed: float  # the least graph cost to a leaf, which the arcs into the state carry
    frame: int
    extra: float = np.inf
    arcs: list["_WordArc"] = field(default_factory=list)


class _WordArc(NamedTuple):
    word: int
    extra: float
    graph: float
    acoustic: float
    labels: np.ndarray
    target: _State


def determinise(states: StateLattice, beam: float) -> tuple[Lattice, np.ndarray]:
    """The word lattice, and for each of its arcs the frame at which the graph gave its word."""
    return _Determiniser(states, beam).run()


class _Determiniser:
    def __init__(self, states: StateLattice, beam: float) -> None:
        self._offsets, self._links, self._beam = states.offsets, states.links, beam
        num_tokens, words = len(states.offsets) - 1, states.links["word"]
        self._node_at = np.full(num_tokens, -1, np.int32)
        self._leaf_of = np.full(words.max() + 2, -1, np.int32)  # by word; END is the last
        self._end = _State(None, num_tokens, 0.0, 0)
        self._states: dict[int, _State] = {}
        self._queue: list[tuple[float, int, _State]] = []
        self._arrivals = itertools.count()
        frames = _FREE_FRAMES + int(states.links["frame"][-1])
        self._arcs_left, self._nodes_left = _ARCS_PER_FRAME * frames, _NODES_PER_FRAME * frames

    def run(self) -> tuple[Lattice, np.ndarray]:
        start = _State(np.array([(0, -1, True)], _NODE), 0, 0.0, 0, extra=0.0)
        self._complete(start)
        while self._queue and self._arcs_left > 0 and self._nodes_left > 0:
            self._complete(heapq.heappop(self._queue)[2])
        expanded = [state for state in self._states.values() if state.tree is None]
        return _as_lattice([start, *sorted(expanded, key=lambda s: s.first_token), self._end])

    def _complete(self, state: _State) -> None:
        """Expand the states along the best path, until it joins what is already complete."""
        while state.tree is not None:
            self._expand(state, state.tree)
            state.tree = None
            state = min(state.arcs, key=lambda arc: arc.extra).target

    def _expand(self, state: _State, tree: np.ndarray) -> None:
        nodes = np.empty(len(tree) + len(self._links), _GROWING)
        words = np.empty(len(self._leaf_of), np.int32)
        num_nodes, num_words = _grow(
            self._offsets, self._links, tree, self._beam, self._node_at, self._leaf_of, nodes, words
        )
        self._nodes_left -= num_nodes
        words = words[:num_words]
        leaves = self._leaf_of[words]
        self._leaf_of[words] = -1
        extras = nodes["extra"][leaves].tolist()
        cut, labels = np.empty(num_nodes, _NODE), np.empty(num_nodes, np.int32)
        for word, leaf, extra in sorted(zip(words.tolist(), leaves.tolist(), extras, strict=True)):
            if state.extra + extra > self._beam and extra > 0:
                continue
            trunk, size = _extract_subtree(nodes, leaf, word == END, cut)
            graph, acoustic, num_labels = _sum_trunk(self._links, cut[:trunk], labels)
            target, pushed = (self._end, 0.0) if word == END else self._state_of(cut[trunk:size])
            graph += pushed - state.pushed
            own_labels = labels[:num_labels].copy()
            state.arcs.append(_WordArc(max(word, 0), extra, graph, acoustic, own_labels, target))
            self._arcs_left -= 1
            self._nodes_left -= size
            if target.tree is not None and state.extra + extra < target.extra:
                target.extra = state.extra + extra
                heapq.heappush(self._queue, (target.extra, next(self._arrivals), target))

    def _state_of(self, tree: np.ndarray) -> tuple[_State, float]:
        """The state with a tree like this one, and this one's least graph cost."""
        scratch = np.empty(len(tree)), np.empty(len(tree), np.uint64)
        digest, first_token, pushed, frame = _hash_tree(self._links, tree, *scratch)
        if digest not in self._states:
            self._states[digest] = _State(tree.copy(), first_token, pushed, frame)
        return self._states[digest], pushed


def _as_lattice(states: list[_State]) -> tuple[Lattice, np.ndarray]:
    number = {state: i for i, state in enumerate(states)}
    kept = [(number[s], arc) for s in states for arc in s.arcs if arc.target in number]
    rows = [(source, number[a.target], a.word, a.graph, a.acoustic) for source, a in kept]
    lattice = Lattice(len(states), np.array(rows, LATTICE_ARC), [arc.labels for _, arc in kept])
    return lattice, np.array([arc.target.frame for _, arc in kept])


@kernel
def _grow(
    offsets: np.ndarray,
    links: np.ndarray,
    tree: np.ndarray,
    beam: float,
    node_at: np.ndarray,
    leaf_of: np.ndarray,
    nodes: np.ndarray,
    words: np.ndarray,
) -> tuple[int, int]:
    """Extend a tree by the best paths from its leaves up to each next word.

    The words go in `words`, and the best leaf of each, which heads its chain, in `leaf_of`.
    """
    least, token, last_token = np.inf, len(node_at), 0
    for n in range(len(tree)):
        node, link, parent = nodes[n], links[tree[n]["link"]], tree[n]["parent"]
        node["link"], node["parent"], node["copy"] = tree[n]["link"], parent, -1
        node["extra"] = link["extra"] + (nodes[parent]["extra"] if parent >= 0 else 0.0)
        rival = node_at[link["target"]]
        if tree[n]["is_leaf"] and (rival < 0 or node["extra"] < nodes[rival]["extra"]):
            node_at[link["target"]] = n
            least = min(least, node["extra"])
            token, last_token = min(token, link["target"]), max(last_token, link["target"])
    for n in range(len(tree)):
        nodes[n]["extra"] -= least
    size, num_words = len(tree), 0
    while token <= last_token:
        parent, node_at[token] = node_at[token], -1
        for i in range(offsets[token], offsets[token + 1] if parent >= 0 else 0):
            word, target = links[i]["word"], links[i]["target"]
            extra = nodes[parent]["extra"] + links[i]["extra"]
            rival = leaf_of[word] if word else node_at[target]
            wins = rival < 0 or extra < nodes[rival]["extra"]
            if extra > beam or not (wins or word > 0):
                continue
            node = nodes[size]
            node["link"], node["parent"], node["copy"], node["extra"] = i, parent, -1, extra
            if word == 0:
                node_at[target], last_token = size, max(last_token, target)
            elif wins:
                node["sibling"], leaf_of[word] = rival, size
                if rival < 0:
                    words[num_words] = word
                    num_words += 1
            else:
                node["sibling"], nodes[rival]["sibling"] = nodes[rival]["sibling"], size
            size += 1
        token += 1
    return size, num_words


@kernel
def _extract_subtree(
    nodes: np.ndarray, leaf: int, is_end: bool, tree: np.ndarray
) -> tuple[int, int]:
    """Copy the paths to a chain of leaves into `tree`. Returns its trunk's length and its size.

    The trunk comes first, and parents are counted from its end. Only the end of the utterance,
    where the best leaf alone matters, leaves nothing after the trunk.
    """
    trunk, size, head = len(tree), 0, leaf
    while leaf >= 0:
        fork, length = leaf, 0
        while fork >= 0 and nodes[fork]["copy"] < 0:
            fork, length = nodes[fork]["parent"], length + 1
        joint = nodes[fork]["copy"] if fork >= 0 else -1
        trunk = min(trunk, joint + 1) if size else length - (not is_end)
        n = leaf
        for i in range(size + length - 1, size - 1, -1):
            tree[i]["link"], tree[i]["is_leaf"] = nodes[n]["link"], n == leaf
            tree[i]["parent"] = i - 1 if i > size else joint
            nodes[n]["copy"] = i
            n = nodes[n]["parent"]
        size += length
        leaf = -1 if is_end else nodes[leaf]["sibling"]
    for i in range(trunk, size):
        tree[i]["parent"] = max(tree[i]["parent"] - trunk, -1)
    while head >= 0:  # Clear the marks for the next word.
        n = head
        while n >= 0 and nodes[n]["copy"] >= 0:
            nodes[n]["copy"], n = -1, nodes[n]["parent"]
        head = nodes[head]["sibling"]
    return trunk, size


@kernel
def _sum_trunk(
    links: np.ndarray, trunk: np.ndarray, labels: np.ndarray
) -> tuple[float, float, int]:
    graph, acoustic, num_labels = 0.0, 0.0, 0
    for n in range(len(trunk)):
        link = links[trunk[n]["link"]]
        graph, acoustic = graph + link["graph"], acoustic + link["acoustic"]
        labels[num_labels] = link["label"]
        num_labels += link["label"] != 0
    return graph, acoustic, num_labels


@kernel
def _hash_tree(
    links: np.ndarray, tree: np.ndarray, graph: np.ndarray, label_hash: np.ndarray
) -> tuple[int, int, float, int]:
    """A tree's digest, first token, least graph cost, and the frame of its best leaf.

    The digest covers each leaf's token, labels and graph cost above the least. Equal labels mean
    equal acoustic costs.
    """
    first_token, least, frame = len(links), np.inf, -1
    for n in range(len(tree)):
        link, parent = links[tree[n]["link"]], tree[n]["parent"]
        graph[n] = link["graph"] + (graph[parent] if parent >= 0 else 0.0)
        label_hash[n] = label_hash[parent] if parent >= 0 else _HASH_MULTIPLIER
        if link["label"]:
            label_hash[n] = _mix(label_hash[n], np.int64(link["label"]))
        if tree[n]["is_leaf"]:
            first_token, least = min(first_token, link["target"]), min(least, graph[n])
            frame = link["frame"] if frame < 0 else frame
    digest = np.uint64(0)
    for n in range(len(tree)):
        if tree[n]["is_leaf"]:
            steps = np.int64((graph[n] - least) * _STEPS_PER_COST + 0.5)
            digest += _mix(_mix(label_hash[n], steps), np.int64(links[tree[n]["link"]]["target"]))
    return int(digest), first_token, least, frame


@kernel
def _mix(digest: np.uint64, value: np.int64) -> np.uint64:
    digest = (digest + np.uint64(value) + np.uint64(1)) * _HASH_MULTIPLIER
    digest = (digest ^ (digest >> np.uint64(32))) * _HASH_MULTIPLIER
    return digest ^ (digest >> np.uint64(29))
