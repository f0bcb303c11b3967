"""All that graphs and the search need to know about a model: what its outputs stand for."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.ctc.tokens import RECORD_FILE, TOKENS_FILE
from asrtrain.model.ctc.units import CtcUnits
from asrtrain.model.hmm import HmmUnits


class Units(Protocol):
    """The states of HMMs, or the tokens of CTC."""

    path: Path
    files: tuple[str, ...]  # those in `path` that describe the outputs; some may be absent
    num_outputs: int
    column_of_label: np.ndarray  # the output that scores each input label of a graph
    frames_per_step: int  # of the search

    def search_scores(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """From an acoustic model's row for each frame to the decoder's row for each step."""
        ...

    def pronounceable(self, lang: LangDir) -> LangDir:
        """`lang` as `build_graph` takes it. It is an error if it does not suit the model."""
        ...

    def build_graph(self, lang: LangDir, lm: NgramModel) -> ArrayFst: ...

    def graph_facts(self) -> dict[str, str]:
        """What a graph records of the model, for `check_graph`."""
        ...

    def check_graph(self, graph: GraphDir) -> None:
        """Refuse a graph whose input labels may mean something else than the model's."""
        ...

    def word_finder(self, graph: GraphDir) -> Callable[[np.ndarray], list[tuple[int, int]]] | None:
        """From an alignment to each word's (first step, steps). None if labels do not show it."""
        ...


def load_model_outputs(model: Path) -> Units:
    is_ctc = (model / RECORD_FILE).exists() or (
        (model / TOKENS_FILE).exists() and not (model / "final.mdl").exists()
    )
    return CtcUnits(model) if is_ctc else HmmUnits(model)
