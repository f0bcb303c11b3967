"""The units of a GMM or a frame-level network: pdfs, which graphs name by transition ids."""

import logging
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import fingerprint
from asrtrain.decoder.aligner import AlignmentOptions, HmmAligner
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.pauses import speech_spans
from asrtrain.graph.building import build_graph, build_hclg
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.graph.open_vocabulary import OpenGraph, build_open_lg
from asrtrain.hmm.transitions import TransitionModel, word_segments
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.phone_set import is_disambiguation, read_phone_symbols
from asrtrain.lang.vocabulary import is_spelt
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.units import SpeechFinder, Units, WordFinder
from asrtrain.tables.symbols import SymbolTable

log = logging.getLogger(__name__)


class HmmUnits(Units):
    files: tuple[str, ...] = ("final.mdl", "tree", "phones.txt")
    marks_every_frame = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self.transitions = TransitionModel.read(self._file("final.mdl"))
        self.num_outputs = self.transitions.num_pdfs
        self.column_of_label = self.transitions.pdf_of

    @property
    def identity(self) -> dict[str, str]:
        """Two languages with as many phones have the same monophone tree."""
        facts = {"kind": "HMM"}
        if (tree := self.path / "tree").exists():
            facts["tree"] = fingerprint(tree)
        if (phones := self.path / "phones.txt").exists():
            facts["phones"] = fingerprint(*read_phone_symbols(phones))
        return facts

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

    def build_open_graph(self, lang: LangDir, lm: NgramModel) -> OpenGraph:
        backoff = min(lang.disambiguation_phones)
        lg, words = build_open_lg(lang, lm, backoff)
        disambiguation = range(backoff, lg.arcs["ilabel"].max() + 1)
        tree = Tree.read(self._file("tree"))
        return OpenGraph(build_hclg(lg, disambiguation, tree, self.transitions), words)

    def graph_facts(self) -> dict[str, str]:
        return {"tree": fingerprint(self._file("tree"))}

    def check_graph(self, graph: GraphDir) -> None:
        if reason := self._mismatch(graph):
            raise UserError(
                f"{graph.path} was built {reason} than that of {self.path}. "
                "Build a graph for this model with make-graph."
            )

    def word_finder(self, graph: GraphDir) -> WordFinder | None:
        if (boundary := graph.word_boundary(self.transitions)) is None:
            return None
        return lambda ids, _: word_segments(self.transitions, ids, boundary)

    def speech_finder(self, graph: GraphDir) -> SpeechFinder:
        boundary = graph.word_boundary(self.transitions) or {}
        between = [phone for phone, position in boundary.items() if position == "nonword"]
        is_pause = np.isin(self.transitions.phone_of[1:], between)
        columns = np.unique(self.column_of_label[1:][is_pause])
        return lambda scores, seconds: speech_spans(scores / self.scale, columns, seconds)

    def aligner(self, lang: LangDir, options: AlignmentOptions, step_seconds: float) -> HmmAligner:
        check_phones(lang, self.path)
        return HmmAligner(lang, Tree.read(self._file("tree")), self.transitions, options)

    def are_letters(self, lang: LangDir) -> bool:
        return is_spelt(lang)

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


def check_phones(lang: LangDir, model_dir: Path) -> None:
    """The lang dir may have other words than the model knew, but not other phones."""
    if not (path := model_dir / "phones.txt").exists():
        return  # older Kaldi dirs
    numbered = [
        {symbol: table.id_of(symbol) for symbol in table if not is_disambiguation(symbol)}
        for table in (SymbolTable.read(path), lang.phones)
    ]
    if numbered[0] != numbered[1]:
        raise UserError(
            f"{path} and {lang.path / 'phones.txt'} list different phones. "
            "Use the lang dir that the model was trained with, or train again."
        )
