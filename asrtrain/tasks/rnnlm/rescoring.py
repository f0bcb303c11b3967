"""N-best lists in which interpolated language model costs replace the n-gram's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from asrtrain.base.errors import UserError, first_few
from asrtrain.corpus.normalise import case_of, is_tag
from asrtrain.lang.texts import Spelling
from asrtrain.lang.words import SENTENCE_END, SENTENCE_START, lower_if_special
from asrtrain.lattice.lattice import LATTICE_ARC, Hypothesis, Lattice
from asrtrain.lattice.nbest import best_hypotheses
from asrtrain.lattice.weights import Weights
from asrtrain.lm.arpa import read_arpa
from asrtrain.lm.ngrams import NgramModel
from asrtrain.runtime.decode_dir import DecodeDir
from asrtrain.tables.symbols import SymbolTable
from asrtrain.tasks.rnnlm.interpolation import MatchedRnnlm, interpolate
from asrtrain.tasks.rnnlm.word_lstm import WordLstm


class Rescorer:
    """N-best rescoring, as Kaldi's rnnlmrescore.sh. Both LMs are respelt by make-graph's rule."""

    def __init__(self, decoded: DecodeDir, arpa: Path, rnnlm: Path, device: torch.device) -> None:
        self.decoded, self._arpa = decoded, arpa
        symbols = set(SymbolTable.read(decoded.path / "words.txt"))
        spelling = Spelling(case_of(symbols))

        def respelt(words: list[str]) -> list[str]:
            guesses = (w if w in symbols or is_tag(w) else spelling.word(w) for w in words)
            return [new if new in symbols else old for new, old in zip(guesses, words, strict=True)]

        model, ngram = WordLstm.load(rnnlm).to(device), read_arpa(arpa)
        names = respelt(ngram.vocabulary)
        self.ngram = ngram if names == ngram.vocabulary else ngram.renamed(names)
        self.rnnlm = MatchedRnnlm(model, respelt(model.vocabulary.words), self.ngram)

    def lists(self, count: int, ranking: Weights, weight: float) -> Iterator[tuple[str, Lattice]]:
        """Each utterance's best hypotheses with their new costs, as the paths of a lattice."""
        for key, lattice in self.decoded.lattices():
            yield key, as_lattice(self._rescore(best_hypotheses(lattice, count, ranking), weight))

    def _rescore(self, hypotheses: list[Hypothesis], weight: float) -> list[Hypothesis]:
        sentences = [self._words(hyp) for hyp in hypotheses]
        rescored = []
        for old, words, neural in zip(
            hypotheses, sentences, self.rnnlm.log_probs(sentences), strict=True
        ):
            lm_cost = -interpolate(self.ngram.log_probs(words), neural, weight).sum()
            others = old.graph_cost - cost_in_graph(self.ngram, words)
            rescored.append(replace(old, graph_cost=others + lm_cost))
        return rescored

    def _words(self, hypothesis: Hypothesis) -> list[str]:
        words = [lower_if_special(word) for word in self.decoded.spell(hypothesis.words)]
        if oovs := [word for word in words if word not in self.ngram.index]:
            raise UserError(
                f"{self._arpa} lacks words of the lattices in {self.decoded.path}: "
                f"{first_few(oovs)}. Name the n-gram that their graph was built from."
            )
        return words


def cost_in_graph(ngram: NgramModel, words: Sequence[str]) -> float:
    """What a graph charges for a sentence: the cost of its cheapest path through the n-gram.

    A graph may back off where the longer n-gram exists, so this can be below the true cost.
    """
    tokens = np.array([ngram.index[word] for word in (SENTENCE_START, *words, SENTENCE_END)])
    # [n, i] is the cost of the n-gram that ends at token i, and of backing off from it.
    entering = np.full((ngram.order + 1, len(tokens)), np.inf)
    leaving = np.zeros_like(entering)
    for n, table in enumerate(ngram.tables[: len(tokens)], 1):
        found = table.find(np.lib.stride_tricks.sliding_window_view(tokens, n))
        ends = np.flatnonzero(found >= 0) + n - 1
        entering[n, ends] = -table.log_probs[found[found >= 0]]
        leaving[n, ends] = -table.backoffs[found[found >= 0]] if n < ngram.order else 0
    # The cheapest way to be in a history of each length, from that of <s> on.
    costs = [np.inf, 0.0] + [np.inf] * (ngram.order - 1)
    for backoffs, arcs in zip(leaving.T[:-1].tolist(), entering.T[1:].tolist(), strict=True):
        for n in range(ngram.order, 0, -1):
            costs[n - 1] = min(costs[n - 1], costs[n] + backoffs[n])
        costs = [np.inf, *(cost + arc for cost, arc in zip(costs[:-1], arcs[1:], strict=True))]
    return min(costs)


def as_lattice(hypotheses: Sequence[Hypothesis]) -> Lattice:
    """A path for each hypothesis, with its costs on the last arc, and no alignment."""
    last = 1 + sum(len(hyp.words) for hyp in hypotheses)
    arcs, state = [], 0
    for hyp in hypotheses:
        source = 0
        for word in hyp.words:
            state += 1
            arcs.append((source, state, word, 0.0, 0.0))
            source = state
        arcs.append((source, last, 0, hyp.graph_cost, hyp.acoustic_cost))
    arcs.sort(key=lambda arc: arc[0])
    return Lattice(last + 1, np.array(arcs, LATTICE_ARC), [np.zeros(0, np.int32)] * len(arcs))
