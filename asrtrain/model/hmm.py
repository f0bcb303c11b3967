"""The outputs of a GMM or a frame-level network: pdfs, which graphs name by transition ids."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import fingerprint
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.graph.building import build_graph
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.hmm.segments import word_segments
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.phone_set import read_phone_symbols
from asrtrain.lm.ngrams import NgramModel

log = logging.getLogger(__name__)


class HmmUnits:
    files: tuple[str, ...] = ("final.mdl", "tree", "phones.txt")
    frames_per_step = 1

    def __init__(self, path: Path) -> None:
        self.path = path
        self.transitions = TransitionModel.read(self._file("final.mdl"))
        self.num_outputs = self.transitions.num_pdfs
        self.column_of_label = self.transitions.pdf_of

    def search_scores(self, log_likelihoods: np.ndarray) -> np.ndarray:
        return log_likelihoods

    def pronounceable(self, lang: LangDir) -> LangDir:
        phones, recorded = read_phone_symbols(lang.path / "phones.txt"), self.path / "phones.txt"
        same_ids = self.transitions.topology.phones == list(map(lang.phones.id_of, phones))
        if not same_ids or (recorded.exists() and read_phone_symbols(recorded) != phones):
            raise UserError(
                f"{self.path} was trained with other phones than those of {lang.path}. Use its own "
                f"lang dir, or make one with prepare-lang --phones {recorded}."
            )
        return lang

    def build_graph(self, lang: LangDir, lm: NgramModel) -> ArrayFst:
        return build_graph(lang, lm, Tree.read(self._file("tree")), self.transitions)

    def graph_facts(self) -> dict[str, str]:
        return {"tree": fingerprint(self._file("tree"))}

    def check_graph(self, graph: GraphDir) -> None:
        if reason := self._mismatch(graph):
            raise UserError(
                f"{graph.path} was built {reason} than that of {self.path}. "
                "Build a graph for this model with make-graph."
            )

    def word_finder(self, graph: GraphDir) -> Callable[[np.ndarray], list[tuple[int, int]]] | None:
        if (boundary := graph.word_boundary(self.transitions)) is None:
            return None
        return partial(word_segments, self.transitions, word_boundary=boundary)

    def _file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise UserError(f"{self.path} has no {name}. Name the directory of a trained model.")
        return self.path / name

    def _mismatch(self, graph: GraphDir) -> str | None:
        if "tokens" in graph.facts:
            return "for CTC, another kind of output"
        if graph.facts and (self.path / "tree").exists():
            same = graph.facts.get("tree") == self.graph_facts()["tree"]
            return None if same else "from another tree"
        log.info(
            "Whether %s was built from the tree of %s is not on record.", graph.path, self.path
        )
        # What Kaldi leaves in a graph dir can still show a mismatch.
        num_pdfs = graph.path / "num_pdfs"
        if num_pdfs.exists() and num_pdfs.read_bytes().strip() != b"%d" % self.num_outputs:
            return "from another tree"
        tables = (graph.path / "phones.txt", self.path / "phones.txt")
        if all(map(Path.exists, tables)):
            ours, theirs = map(read_phone_symbols, tables)
            return None if ours == theirs else "for another phone set"
        return None
