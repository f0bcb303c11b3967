"""Forced alignment: the best way to say a given transcript in the given frames."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.options import option
from asrtrain.decoder.viterbi import Advance, BestPath, best_path, through_matrix
from asrtrain.decoder.word_chain import UNKNOWN_WORD, ChainState, WordChain
from asrtrain.graph.training_graphs import NO_WORD, GraphCompiler, StateGraph, TrainingGraph
from asrtrain.hmm.transitions import TransitionModel, phone_segments
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.vocabulary import base_phone

ACOUSTIC_SCALE = 0.1
# Finding a frame's best pdf costs far more than aligning it, so few frames are compared.
FIT_STRIDE = 4


@dataclass(frozen=True)
class AlignmentOptions:
    """Alignment."""

    beam: float = option(16.0, "the search beam, at an acoustic scale of 0.1", above=0)
    retry_beam: float = option(100.0, "the beam of a second try, if it is wider", above=0)


class AlignmentError(UserError):
    """One utterance cannot be aligned. The message gives the reason but not the utterance."""


def check_length(steps: int, fewest: int) -> None:
    """Call it before the graph is built, which for a whole book takes gigabytes."""
    if steps < fewest:
        raise AlignmentError(f"too short: it has {steps} frames and its transcript needs {fewest}")


class Alignment(NamedTuple):
    """A path, with a label and a column of the scores for each step."""

    labels: np.ndarray  # what ali.N.gz holds: transition ids, or CTC's token ids
    columns: np.ndarray
    words: list[tuple[int, int]]  # (first step, number of steps) for each word of the transcript
    cost: float


class Fit(NamedTuple):
    """Means over an utterance's steps. A large gap suggests a wrong transcript."""

    frames: int
    log_likelihood: float
    loglike_gap: float  # from the aligned pdf's log-likelihood up to the best of all pdfs

    @classmethod
    def of(cls, aligned: np.ndarray, best: np.ndarray) -> "Fit":
        """From the aligned pdf's score in each step, and the best in every FIT_STRIDE-th."""
        gap = np.maximum(best - aligned[::FIT_STRIDE], 0).mean(dtype=float)
        return cls(len(aligned), round(float(aligned.mean(dtype=float)), 3), round(float(gap), 3))


class Decodable(NamedTuple):
    """An utterance's scores, which need not all be computed. Kaldi's DecodableInterface."""

    num_steps: int
    advance: Advance
    fit: Callable[[np.ndarray], Fit]  # of a path's columns

    @classmethod
    def of(cls, scores: np.ndarray) -> "Decodable":
        def fit(columns: np.ndarray) -> Fit:
            return Fit.of(scores[np.arange(len(scores)), columns], scores[::FIT_STRIDE].max(axis=1))

        return cls(len(scores), through_matrix(scores), fit)


class Aligner(ABC):
    """Aligns transcripts to one model's units. Threads may share it."""

    lang: LangDir  # with its pronunciations in those units
    pause_columns: np.ndarray
    between_columns: np.ndarray  # all that may lie between two words
    unknown_columns: np.ndarray  # those that only the unknown word uses

    def __init__(self, options: AlignmentOptions) -> None:
        self._beams = sorted({options.beam, max(options.beam, options.retry_beam)})

    @abstractmethod
    def align(self, word_ids: Sequence[int], advance: Advance, num_steps: int) -> Alignment:
        """Raises AlignmentError if there is no path."""

    @abstractmethod
    def chains(self, word_ids: Sequence[int]) -> list[WordChain]:
        """The states of each word's likeliest pronunciation, between its neighbours."""

    @abstractmethod
    def phones(self, alignment: Alignment) -> list[tuple[str, int, int]]:
        """(name, first step, number of steps) for each phone or letter, without the pauses."""

    def _best_path(self, graph: StateGraph, advance: Advance, steps: int) -> BestPath:
        for beam in self._beams:
            if path := best_path(graph, advance, steps, ACOUSTIC_SCALE, beam):
                return path
        raise AlignmentError(f"no path within a beam of {beam:g} reaches the end of the transcript")


class HmmAligner(Aligner):
    def __init__(
        self,
        lang: LangDir,
        tree: Tree,
        transitions: TransitionModel,
        options: AlignmentOptions = AlignmentOptions(),
    ) -> None:
        super().__init__(options)
        self.lang, self._transitions, self._costs = lang, transitions, transitions.costs()
        self._compiler = GraphCompiler(lang, tree, transitions)
        noises = [phone for _, way in lang.pronunciations.get(lang.oov_id, ()) for phone in way]
        self.pause_columns = self.between_columns = self._pdfs_of([lang.optional_silence])
        self.unknown_columns = np.setdiff1d(self._pdfs_of(noises), self.pause_columns)

    def align(self, word_ids: Sequence[int], advance: Advance, num_steps: int) -> Alignment:
        check_length(num_steps, self._compiler.min_frames(word_ids))
        return self.search(self._compiler.compile(word_ids), advance, num_steps)

    def search(self, graph: TrainingGraph, advance: Advance, num_steps: int) -> Alignment:
        """As `align`, for a graph that is already compiled."""
        check_length(num_steps, graph.min_frames)
        states = graph.states._replace(
            costs=graph.states.costs + self._costs[graph.transition_ids],
            final_costs=graph.states.final_costs + self._costs[graph.final_ids],
        )
        path = self._best_path(states, advance, num_steps)
        ids, words = _read_path(graph, path)
        return Alignment(ids, self._transitions.pdf_of[ids], words, path.cost)

    def chains(self, word_ids: Sequence[int]) -> list[WordChain]:
        state = functools.cache(ChainState)

        def states(pdfs: list[tuple[int, int]]) -> Iterator[ChainState]:
            for number, (first, loop) in enumerate(pdfs, 1):
                yield state(first)
                if loop != first:  # in a chain model
                    yield state(loop, number < len(pdfs))

        return [
            UNKNOWN_WORD if word == self.lang.oov_id else list(states(pdfs))
            for word, pdfs in zip(word_ids, self._compiler.likeliest_pdfs(word_ids), strict=True)
        ]

    def phones(self, alignment: Alignment) -> list[tuple[str, int, int]]:
        return [
            (base_phone(self.lang, phone), first, count)
            for phone, first, count in phone_segments(self._transitions, alignment.labels)
            if phone != self.lang.optional_silence
        ]

    def _pdfs_of(self, phones: Sequence[int]) -> np.ndarray:
        return np.unique(self._transitions.pdf_of[np.isin(self._transitions.phone_of, phones)])


def _read_path(graph: TrainingGraph, path: BestPath) -> tuple[np.ndarray, list[tuple[int, int]]]:
    states = graph.states.destinations[path.arcs]
    ids = np.append(graph.transition_ids[path.arcs[1:]], graph.final_ids[states[-1]])
    # Kaldi's order puts a state's exit on its first frame, and its self-loops after.
    firsts, lasts = runs(states)
    ids[firsts], ids[lasts] = ids[lasts], ids[firsts]
    positions = graph.word_positions[states]
    firsts, lasts = runs(positions)
    spoken = positions[firsts] != NO_WORD
    words = zip(firsts[spoken].tolist(), (lasts - firsts + 1)[spoken].tolist(), strict=True)
    return ids, list(words)


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last index of each run of equal values."""
    changes = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    edges = changes.nonzero()[0]
    return edges[:-1], edges[1:] - 1
