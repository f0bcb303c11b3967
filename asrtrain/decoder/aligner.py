"""Forced alignment: the best way to say a given transcript in the given frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.options import option
from asrtrain.decoder.viterbi import BestPath, Scorer, best_path, matrix_scorer
from asrtrain.graph.training_graphs import NO_WORD, GraphCompiler, TrainingGraph
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir

ACOUSTIC_SCALE = 0.1


@dataclass(frozen=True)
class AlignmentOptions:
    """Alignment."""

    beam: float = option(16.0, "the search beam, at an acoustic scale of 0.1", above=0)
    retry_beam: float = option(100.0, "the beam of a second try, if it is wider", above=0)


class AlignmentError(UserError):
    """One utterance cannot be aligned. The message gives the reason but not the utterance."""


class Alignment(NamedTuple):
    """`hmm.segments.phone_segments` finds the phones in the transition ids."""

    transition_ids: np.ndarray
    words: list[tuple[int, int]]  # (first frame, number of frames) for each word of the transcript
    cost: float


class Aligner:
    """Aligns transcripts under one model. Threads may share it."""

    def __init__(
        self,
        lang: LangDir,
        tree: Tree,
        transitions: TransitionModel,
        options: AlignmentOptions = AlignmentOptions(),
    ) -> None:
        self.compiler = GraphCompiler(lang, tree, transitions)
        self.transitions = transitions
        self._costs = transitions.costs()
        self._beams = sorted({options.beam, max(options.beam, options.retry_beam)})

    def align(self, word_ids: Sequence[int], log_likelihoods: np.ndarray) -> Alignment:
        """Align to an unscaled frames x pdfs matrix. Raises AlignmentError if that fails."""
        num_frames, num_pdfs = log_likelihoods.shape
        if num_pdfs != self.transitions.num_pdfs:
            raise UserError(
                f"The acoustic model has {num_pdfs} pdfs and final.mdl has "
                f"{self.transitions.num_pdfs}. Take both from the same experiment."
            )
        graph = self.compiler.compile(word_ids)
        return self.search(graph, matrix_scorer(log_likelihoods), num_frames)

    def search(self, graph: TrainingGraph, scorer: Scorer, num_frames: int) -> Alignment:
        """As `align`, for a compiled graph and a model that scores pdfs on demand."""
        if num_frames < graph.min_frames:
            raise AlignmentError(
                f"too short: it has {num_frames} frames and its transcript needs {graph.min_frames}"
            )
        states = graph.states._replace(
            costs=graph.states.costs + self._costs[graph.transition_ids],
            final_costs=graph.states.final_costs + self._costs[graph.final_ids],
        )
        for beam in self._beams:
            if path := best_path(states, scorer, num_frames, ACOUSTIC_SCALE, beam):
                return _read_path(graph, path)
        raise AlignmentError(f"no path within a beam of {beam:g} reaches the end of the transcript")


def _read_path(graph: TrainingGraph, path: BestPath) -> Alignment:
    states = graph.states.destinations[path.arcs]
    ids = np.append(graph.transition_ids[path.arcs[1:]], graph.final_ids[states[-1]])
    # Kaldi's order puts a state's exit on its first frame, and its self-loops after.
    firsts, lasts = _runs(states)
    ids[firsts], ids[lasts] = ids[lasts], ids[firsts]
    positions = graph.word_positions[states]
    firsts, lasts = _runs(positions)
    spoken = positions[firsts] != NO_WORD
    words = zip(firsts[spoken].tolist(), (lasts - firsts + 1)[spoken].tolist(), strict=True)
    return Alignment(ids, list(words), path.cost)


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last index of each run of equal values."""
    changes = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    edges = changes.nonzero()[0]
    return edges[:-1], edges[1:] - 1
