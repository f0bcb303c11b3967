"""G: a back-off n-gram model as a transducer over words, as Kaldi's arpa2fst makes."""

import numpy as np

from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.lang.words import SENTENCE_END, SENTENCE_START
from asrtrain.lm.ngrams import NgramModel

_UNIGRAM_STATE = 0


def build_grammar_fst(lm: NgramModel, labels: np.ndarray, backoff_label: int) -> ArrayFst:
    """G, with `labels[i]` for word i of the vocabulary. Back-off arcs output epsilon."""
    histories = _HistoryStates(lm)
    start, end = lm.index[SENTENCE_START], lm.index[SENTENCE_END]
    # One state more, from which to pay for backing off from <s> if that is no history.
    finals = np.full(histories.count + 1, np.inf)
    first, cost = histories.after(np.array([[start]]))
    pieces = [_arcs(np.array([histories.count]), backoff_label, 0, cost, first)]
    for order, table in enumerate(lm.tables, 1):
        sources, last = histories.state_of(table.words[:, :-1]), table.words[:, -1]
        finals[sources[last == end]] = -table.log_probs[last == end]
        is_word = (last != start) & (last != end)
        targets, costs = histories.after(table.words[is_word])
        words = labels[last[is_word]]
        pieces.append(
            _arcs(sources[is_word], words, words, costs - table.log_probs[is_word], targets)
        )
        if order < lm.order:
            states = histories.states[order - 1]
            targets, costs = histories.after(table.words[states >= 0, 1:])
            costs -= table.backoffs[states >= 0]
            pieces.append(_arcs(states[states >= 0], backoff_label, 0, costs, targets))
    sources, arcs = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return ArrayFst.from_arcs(histories.count if cost[0] else first[0], finals, sources, arcs)


class _HistoryStates:
    """The states of G: one for each n-gram that a longer one continues."""

    def __init__(self, lm: NgramModel) -> None:
        self._tables = lm.tables[:-1]
        self.states = []
        self.count = 1
        for table, longer in zip(self._tables, lm.tables[1:], strict=True):
            continued = np.unique(table.find(longer.words[:, :-1]))
            states = np.full(len(table), -1)
            states[continued] = self.count + np.arange(len(continued))
            self.states.append(states)
            self.count += len(continued)

    def state_of(self, rows: np.ndarray) -> np.ndarray:
        length = rows.shape[1]
        if length == 0:
            return np.full(len(rows), _UNIGRAM_STATE)
        return self.states[length - 1][self._tables[length - 1].find(rows)]

    def after(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state that each row of words leads to, and the cost of backing off to it."""
        states, costs = np.full(len(rows), _UNIGRAM_STATE), np.zeros(len(rows))
        for length in range(min(rows.shape[1], len(self._tables)), 0, -1):
            table = self._tables[length - 1]
            found = table.find(rows[:, -length:])
            pending = np.flatnonzero((found >= 0) & (states == _UNIGRAM_STATE))
            own = self.states[length - 1][found[pending]]
            states[pending[own >= 0]] = own[own >= 0]
            costs[pending[own < 0]] -= table.backoffs[found[pending[own < 0]]]
        return states, costs


def _arcs(
    sources: np.ndarray,
    ilabels: np.ndarray | int,
    olabels: np.ndarray | int,
    costs: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    arcs = np.empty(len(sources), ARC)
    arcs["ilabel"], arcs["olabel"] = ilabels, olabels
    arcs["weight"], arcs["nextstate"] = costs, targets
    possible = np.isfinite(costs)
    return sources[possible], arcs[possible]
