"""The second pass: new costs for a lattice's best hypotheses, from neural language models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import kaldialign
import numpy as np

from asrtrain.base.full_install import import_for
from asrtrain.decoder.decoder import Decoded
from asrtrain.graph.spelt_words import whole_words
from asrtrain.lattice.lattice import LATTICE_ARC, Hypothesis, Lattice
from asrtrain.lattice.nbest import best_paths
from asrtrain.lattice.weights import Weights
from asrtrain.model.rescoring import Rescoring
from asrtrain.tables.symbols import SymbolTable

_PRETRAINED = "asrtrain.nnet.causal_lm:CausalLm.load"  # a name, since it imports torch
_WITHOUT = 'remove "rescoring" and "calibration" from model.json, for the first pass alone'
_NEGLIGIBLE = 1e-4  # a posterior


@dataclass(frozen=True)
class NBest:
    """The hypotheses' graph costs include the recurrent model's share, but not the pretrained."""

    paths: list[np.ndarray]
    hypotheses: list[Hypothesis]
    pretrained_costs: np.ndarray | None

    def mixed(self, pretrained_weight: float) -> list[Hypothesis]:
        """Log-linearly, since tokens are not words."""
        if self.pretrained_costs is None:
            return self.hypotheses
        return [
            replace(old, graph_cost=old.graph_cost + pretrained_weight * (new - old.graph_cost))
            for old, new in zip(self.hypotheses, self.pretrained_costs.tolist(), strict=True)
        ]

    def best(self, rescoring: Rescoring) -> tuple[int, np.ndarray]:
        """The best hypothesis, and for each of its words the posterior of those that agree."""
        hypotheses = self.mixed(rescoring.pretrained_weight)
        costs = np.array([hyp.cost(rescoring.weights) for hyp in hypotheses])
        posteriors = np.exp(-costs - np.logaddexp.reduce(-costs))
        best = int(posteriors.argmax())
        words = hypotheses[best].words
        confidences = np.zeros(len(words))
        for other in np.flatnonzero(posteriors > _NEGLIGIBLE):
            pairs = kaldialign.align(words, hypotheses[other].words, 0)
            confidences += [posteriors[other] * (word == its) for word, its in pairs if word]
        return best, np.minimum(confidences, 1)


class Rescorer:
    """`arpa` is the n-gram of the graph whose symbols are `words`. Threads may share one."""

    def __init__(self, rescoring: Rescoring, words: SymbolTable, arpa: Path, device: str) -> None:
        self._words = words
        self.recurrent = self._pretrained = None
        if rescoring.rnnlm:
            from asrtrain.runtime.recurrent_costs import RecurrentCosts  # scipy is slow to import

            self.recurrent = RecurrentCosts(words, arpa, rescoring.rnnlm, device)
        if rescoring.pretrained_lm:
            load = import_for(_PRETRAINED, f"The LM in {rescoring.pretrained_lm}", _WITHOUT)
            self._pretrained = load(rescoring.pretrained_lm, device)

    def nbest(self, lattice: Lattice, ranking: Weights, rescoring: Rescoring) -> NBest:
        paths = best_paths(lattice, rescoring.n, ranking)
        hypotheses = [lattice.hypothesis(path) for path in paths]
        if len(paths) == 1 and not self.recurrent:
            return NBest(paths, hypotheses, None)
        symbols = [list(map(self._words.symbol_of, hyp.words)) for hyp in hypotheses]
        if self.recurrent:
            changes = self.recurrent.changes(symbols, rescoring.rnnlm_weight)
            changed = zip(hypotheses, changes, strict=True)
            hypotheses = [replace(hyp, graph_cost=hyp.graph_cost + by) for hyp, by in changed]
        costs = self._pretrained and self._pretrained.costs(list(map(whole_words, symbols)))
        return NBest(paths, hypotheses, costs)

    def rescored(self, decoded: Decoded, rescoring: Rescoring) -> Decoded:
        nbest = self.nbest(decoded.lattice, rescoring.weights, rescoring)
        best, confidences = nbest.best(rescoring)
        alignment = decoded.lattice.alignment(nbest.paths[best])
        found = nbest.hypotheses[best]
        return replace(decoded, best=found, alignment=alignment, confidences=confidences)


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
    labels = [np.zeros(0, np.int32)] * len(arcs)
    return Lattice(last + 1, np.array(arcs, LATTICE_ARC), labels, hypotheses[0].first_piece)
