"""What a model's outputs stand for, and all that follows from that: graphs, aligner, word times."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np

from asrtrain.decoder.aligner import Aligner, AlignmentOptions
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.graph.open_vocabulary import OpenGraph
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lm.ngrams import NgramModel

# From a path's input labels, and the seconds in a step, to each word's (first step, steps).
WordFinder = Callable[[np.ndarray, float], list[tuple[int, int]]]
# The same from search scores, for stretches of speech, which may be several words.
SpeechFinder = WordFinder


class Units(ABC):
    """The pdfs of HMMs or of a chain model, or the tokens of CTC."""

    path: Path
    files: tuple[str, ...]  # those in `path` that describe the units; some may be absent
    num_outputs: int
    column_of_label: np.ndarray  # the output that scores each input label of a graph
    marks_every_frame = False  # with its sound, as only training on frames' labels ensures
    scale = 1.0  # of the log-likelihoods in a search
    frames_per_step: int | None = None  # of a search, unless it follows the training labels
    frames_per_table_row = 1  # of the log-likelihoods that forward writes and decode reads
    # From log posteriors to what their best outputs spell, if that needs no graph.
    greedy: Callable[[np.ndarray], list[str]] | None = None

    @property
    @abstractmethod
    def identity(self) -> dict[str, str]:
        """Their "kind", and what else is on record. Where one fact differs, so do the units."""

    @abstractmethod
    def pronounceable(self, lang: LangDir) -> LangDir:
        """`lang` as `build_graph` takes it. It is an error if it does not suit the model."""

    @abstractmethod
    def build_graph(self, lang: LangDir, lm: NgramModel) -> ArrayFst: ...

    @abstractmethod
    def build_open_graph(self, lang: LangDir, lm: NgramModel) -> OpenGraph:
        """A graph that can also spell words that the LM lacks."""

    @abstractmethod
    def graph_facts(self) -> dict[str, str]:
        """What a graph records of the model, for `check_graph`."""

    @abstractmethod
    def check_graph(self, graph: GraphDir) -> None:
        """Refuse a graph whose input labels may mean something else than the model's."""

    @abstractmethod
    def word_finder(self, graph: GraphDir) -> WordFinder | None:
        """None if the graph's labels do not show where words lie."""

    @abstractmethod
    def speech_finder(self, graph: GraphDir) -> SpeechFinder: ...

    @abstractmethod
    def aligner(self, lang: LangDir, options: AlignmentOptions, step_seconds: float) -> Aligner: ...

    @abstractmethod
    def are_letters(self, lang: LangDir) -> bool:
        """Whether any word has a pronunciation: its spelling."""
