"""A directory with a decoding graph, whether asrtrain or Kaldi made it."""

import logging
from functools import cached_property
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json
from asrtrain.base.outputs import fingerprint
from asrtrain.base.text_files import read_lines
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.lang.phone_set import POSITIONS, read_phone_symbols
from asrtrain.search.decoder import Decoder
from asrtrain.search.decoding_options import SearchOptions
from asrtrain.search.fst_arrays import read_fst
from asrtrain.tables.symbols import SymbolTable

log = logging.getLogger(__name__)

_GRAPH_VERSION = 1
_FILES = ("HCLG.fst", "words.txt", "phones.txt", "phones/word_boundary.int", "graph.json")


class GraphDir:
    def __init__(self, path: Path) -> None:
        for name in ("HCLG.fst", "words.txt"):
            if not (path / name).is_file():
                raise UserError(f"{path} has no {name}. Name a directory made by make-graph.")
        self.path = path

    @property
    def fingerprint(self) -> str:
        return fingerprint(*(self.path / name for name in _FILES))

    @cached_property
    def words(self) -> SymbolTable:
        return SymbolTable.read(self.path / "words.txt")

    def check_model(self, model: Path, transitions: TransitionModel) -> None:
        """Refuse a model whose transition ids may mean something else than the graph's."""
        if reason := self._mismatch(model, transitions):
            raise UserError(
                f"{self.path} was built {reason} than that of {model}. "
                "Build a graph for this model with make-graph."
            )

    def decoder(self, transitions: TransitionModel, options: SearchOptions) -> Decoder:
        path = self.path / "HCLG.fst"
        fst = read_fst(path)
        known = {0, *map(self.words.id_of, self.words)}
        labels = fst.arcs["olabel"]
        if unknown := set(np.unique(labels[labels > 0]).tolist()) - known:
            raise UserError(
                f"{path} has the word {min(unknown)}, which words.txt beside it lacks. "
                "Use the words.txt that the graph was made with."
            )
        try:
            return Decoder(fst, transitions.pdf_of, options)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    def word_boundary(self, transitions: TransitionModel) -> dict[int, str] | None:
        """Each phone's position in a word, or None if the phones do not show it."""
        listed, phones = self.path / "phones/word_boundary.int", self.path / "phones.txt"
        if listed.exists():
            positions = _read_positions(listed)
        elif phones.exists():
            table = SymbolTable.read(phones)
            positions = {table.id_of(each): POSITIONS.get(each[-2:], "nonword") for each in table}
        else:
            return None
        if missing := set(transitions.topology.phones) - positions.keys():
            raise UserError(
                f"{listed if listed.exists() else phones} lacks the model's phone {min(missing)}. "
                "Build a graph for this model with make-graph."
            )
        return positions if {"begin", "singleton"} & set(positions.values()) else None

    def _mismatch(self, model: Path, transitions: TransitionModel) -> str | None:
        record, tree = self.path / "graph.json", model / "tree"
        if record.exists() and tree.exists():
            same = read_json(record, "graph", _GRAPH_VERSION).get("tree") == fingerprint(tree)
            return None if same else "from another tree"
        log.info("Whether %s was built from the tree of %s is not on record.", self.path, model)
        # What Kaldi leaves in a graph dir can still show a mismatch.
        num_pdfs, tables = self.path / "num_pdfs", (self.path / "phones.txt", model / "phones.txt")
        if num_pdfs.exists() and num_pdfs.read_bytes().strip() != b"%d" % transitions.num_pdfs:
            return "from another tree"
        if all(map(Path.exists, tables)):
            ours, theirs = map(read_phone_symbols, tables)
            return None if ours == theirs else "for another phone set"
        return None


def _read_positions(path: Path) -> dict[int, str]:
    positions, known = {}, [*POSITIONS.values(), "nonword"]
    for number, line in read_lines(path):
        phone, *rest = line.split()
        if not phone.isdecimal() or len(rest) != 1 or rest[0] not in known:
            raise UserError(f"{path}:{number}: expected a phone id and one of {', '.join(known)}.")
        positions[int(phone)] = rest[0]
    return positions
