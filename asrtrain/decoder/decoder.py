"""The decoder: a graph and a matrix of log-likelihoods in, a lattice and its best path out."""

import math
import threading
from dataclasses import dataclass, replace

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.decoder.beam_search import BeamSearch, Pruning
from asrtrain.decoder.determinise import determinise
from asrtrain.decoder.options import SearchOptions
from asrtrain.decoder.search_graph import search_graph
from asrtrain.decoder.state_lattice import state_lattice
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.graph.spelt_words import NO_PIECES
from asrtrain.lattice.lattice import Hypothesis, Lattice
from asrtrain.lattice.weights import Weights

_BEAM_LM_WEIGHT = 10.0  # at which beams are as given; stored beams depend on it
_WIDEST_BEAM = 1e9  # as good as none, and safe in float32
_ROUNDING = 1e-5  # so that a lattice beam of 0 still keeps paths that tie


@dataclass(frozen=True)
class Decoded:
    """One utterance's result. It is partial if no path reached a final state of the graph."""

    lattice: Lattice
    best: Hypothesis
    alignment: np.ndarray  # the best path's input label at each frame
    confidences: np.ndarray  # for each of its words
    is_partial: bool


@dataclass(frozen=True)
class PartialPath:
    """The best path of a search that goes on."""

    words: list[int]
    alignment: np.ndarray
    final_relative_cost: float  # as in Kaldi: how much worse the best path that can end here is


class Decoder:
    """Searches any graph whose input label i is scored by column `column_of_label[i]`.

    Label 0 takes no frame. Several threads may use one decoder at once.
    """

    def __init__(
        self,
        fst: ArrayFst,
        column_of_label: np.ndarray,
        options: SearchOptions,
        first_piece: int = NO_PIECES,
    ) -> None:
        self._fst, self._weights, self._first_piece = fst, options.weights, first_piece
        self._columns = np.array(column_of_label, np.int64)
        self._columns[0] = 0
        if self._columns.min() < 0:
            raise ValueError("column_of_label holds a negative column")
        self._graph = search_graph(fst, self._columns, options.weights.word_penalty, first_piece)
        self._pruning = _pruning(options)
        self._threads = threading.local()

    def decode(self, log_likelihoods: np.ndarray) -> Decoded | None:
        """Decode unscaled frames x columns scores. None if no path lasts for all the frames."""
        scores = np.ascontiguousarray(log_likelihoods, np.float32)
        if len(scores) == 0:
            return None
        if not hasattr(self._threads, "search"):
            self._threads.search = self.new_search()
        search = self._threads.search
        search.init_decoding()
        self.advance(search, scores)
        return self.finish(search, scores)

    def new_search(self) -> BeamSearch:
        """For an utterance that comes a few frames at a time: `advance` it, then `finish` it."""
        return BeamSearch(self._graph, self._fst.finals, self._pruning)

    def advance(self, search: BeamSearch, scores: np.ndarray) -> None:
        """Takes float32 scores of one or more further frames."""
        self._check(scores)
        # A constant for each frame changes no choice, and taking it off saves precision.
        peaks = np.nan_to_num(scores.max(axis=1, keepdims=True))
        search.advance_decoding((peaks - scores) / np.float32(self._weights.lm_weight))

    def partial_path(self, search: BeamSearch) -> PartialPath:
        path, final_relative_cost = search.best_path()
        arcs = self._fst.arcs.take(path)
        words, labels = arcs["olabel"], arcs["ilabel"]
        return PartialPath(words[words != 0].tolist(), labels[labels != 0], final_relative_cost)

    def finish(self, search: BeamSearch, scores: np.ndarray) -> Decoded | None:
        """The lattice takes its acoustic costs from `scores`, which may improve on the search's."""
        if (trellis := search.raw_lattice()) is None:
            return None
        states = state_lattice(
            trellis, self._fst, self._columns, scores, self._weights, self._first_piece
        )
        lattice, frames = determinise(states, self._pruning.lattice_beam)
        lattice = replace(lattice, first_piece=self._first_piece)
        path = lattice.best_path(self._weights)
        confidences = _confidences(lattice, frames, path, self._weights)
        best, alignment = lattice.hypothesis(path), lattice.alignment(path)
        return Decoded(lattice, best, alignment, confidences, trellis.is_partial)

    def _check(self, scores: np.ndarray) -> None:
        if scores.ndim != 2 or scores.shape[1] <= self._columns.max():
            raise UserError(
                f"the log-likelihoods have shape {scores.shape}, and the graph needs "
                f"{self._columns.max() + 1} columns. Use the model that it was made for."
            )
        if not scores.max() < np.inf:
            raise UserError("a log-likelihood is NaN or infinite. Check the model and features.")


def _pruning(options: SearchOptions) -> Pruning:
    """A lower LM weight magnifies acoustic differences, so the beams widen to match."""
    widening = math.sqrt(max(1, _BEAM_LM_WEIGHT / options.weights.lm_weight))
    beam, lattice_beam = (
        min(width * widening, _WIDEST_BEAM) for width in (options.beam, options.lattice_beam)
    )
    return Pruning(beam, lattice_beam + _ROUNDING, options.max_active)


def _confidences(
    lattice: Lattice, frames: np.ndarray, path: np.ndarray, weights: Weights
) -> np.ndarray:
    """For each word of a path, the posterior of that word between the path's words either side.

    An arc counts only for the nearest of the path's words that it equals.
    """
    words, posteriors = lattice.arcs["word"], lattice.arc_posteriors(weights)
    path = path[words[path] != 0]
    times = np.concatenate([[-np.inf], np.maximum.accumulate(frames[path]), [np.inf]])
    said = np.concatenate([[-1], words[path], [-1]])
    after = np.searchsorted(times, frames)
    before = after - 1
    to_after = np.where(said[after] == words, times[after] - frames, np.inf)
    to_before = np.where(said[before] == words, frames - times[before], np.inf)
    nearest = np.where(to_after <= to_before, after, before)
    nearest[np.isinf(np.minimum(to_after, to_before))] = 0
    nearest[path] = np.arange(1, len(path) + 1)
    return np.minimum(np.bincount(nearest, posteriors, len(times))[1:-1], 1.0)
