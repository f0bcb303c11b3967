"""A directory with a decoding graph, whether asrtrain or Kaldi made it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asrtrain.base.errors import UserError, naming
from asrtrain.base.files import read_json, read_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.decoder.decoder import Decoder
from asrtrain.decoder.options import SearchOptions
from asrtrain.graph.fst_arrays import read_fst
from asrtrain.graph.spelt_words import SPELT, first_piece, is_piece
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.lang.phone_set import POSITIONS
from asrtrain.tables.symbols import SymbolTable

GRAPH_VERSION, CLOSED_VERSION = 2, 1  # version 2 added the pieces of an open vocabulary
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

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What make-graph recorded. Kaldi records nothing."""
        record = self.path / "graph.json"
        return read_json(record, "graph", GRAPH_VERSION) if record.exists() else {}

    @property
    def is_open(self) -> bool:
        return SPELT in self.words

    def has_words_of(self, lang_words: SymbolTable) -> bool:
        whole = (word for word in self.words if word != SPELT and not is_piece(word))
        return SymbolTable({word: self.words.id_of(word) for word in whole}) == lang_words

    def decoder(self, column_of_label: np.ndarray, options: SearchOptions) -> Decoder:
        path = self.path / "HCLG.fst"
        fst = read_fst(path)
        known = {0, *map(self.words.id_of, self.words)}
        labels = fst.arcs["olabel"]
        if unknown := set(np.unique(labels[labels > 0]).tolist()) - known:
            raise UserError(
                f"{path} has the word {min(unknown)}, which words.txt beside it lacks. "
                "Use the words.txt that the graph was made with."
            )
        with naming(str(path)):
            return Decoder(fst, column_of_label, options, first_piece(self.words))

    def word_boundary(self, transitions: TransitionModel) -> dict[int, str] | None:
        """Each phone's position in a word, or None if the phones do not show it."""
        listed, phones = self.path / "phones/word_boundary.int", self.path / "phones.txt"
        if listed.exists():
            positions = _read_positions(listed)
        elif phones.exists():
            table = SymbolTable.read(phones)
            positions = {table.id_of(name): POSITIONS.get(name[-2:], "nonword") for name in table}
        else:
            return None
        if missing := set(transitions.topology.phones) - positions.keys():
            raise UserError(
                f"{listed if listed.exists() else phones} lacks the model's phone {min(missing)}. "
                "Build a graph for this model with make-graph."
            )
        return positions if {"begin", "singleton"} & set(positions.values()) else None


def _read_positions(path: Path) -> dict[int, str]:
    positions, known = {}, [*POSITIONS.values(), "nonword"]
    for number, line in read_lines(path):
        phone, *rest = line.split()
        if not phone.isdecimal() or len(rest) != 1 or rest[0] not in known:
            raise UserError(f"{path}:{number}: expected a phone id and one of {', '.join(known)}.")
        positions[int(phone)] = rest[0]
    return positions
