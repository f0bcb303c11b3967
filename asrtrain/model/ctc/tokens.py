"""The outputs of a CTC network: the blank, letters or phones, and the mark that ends each word."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.outputs import fingerprint
from asrtrain.corpus.normalise import is_tag
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import is_pause
from asrtrain.tables.symbols import SymbolTable

BLANK_ID = 0
BLANK, SPACE = "<blank>", "<space>"
TOKENS_FILE, RECORD_FILE = "tokens.txt", "ctc.json"
_VERSION = 1

TokenKind = Literal["letters", "phones"]


@dataclass(frozen=True)
class Tokens:
    """What each output stands for, and how many frames share one set of outputs."""

    table: SymbolTable
    units: TokenKind
    frames_per_step: int

    @classmethod
    def load(cls, model: Path) -> "Tokens":
        path = model / RECORD_FILE
        if not path.is_file():
            raise UserError(f"{model} has no {RECORD_FILE}. Name a directory that train-ctc wrote.")
        record = read_json(path, "CTC model", _VERSION)
        units, frames = record.get("units"), record.get("frames_per_step")
        if units not in ("letters", "phones") or not isinstance(frames, int) or frames < 1:
            raise UserError(f"{path} is damaged. Restore it or train again.")
        return cls(read_token_table(model / TOKENS_FILE), units, frames)

    def save(self, model: Path) -> None:
        self.table.write(model / TOKENS_FILE)
        record = {"units": self.units, "frames_per_step": self.frames_per_step}
        write_json(model / RECORD_FILE, "CTC model", _VERSION, record)

    @property
    def space(self) -> int:
        return self.table.id_of(SPACE)

    @property
    def identity(self) -> str:
        return fingerprint(self.units, *self.table)

    def knows(self, symbol: str) -> bool:
        return symbol in self.table and self.table.id_of(symbol) != BLANK_ID

    def encode(self, word: Sequence[str]) -> tuple[int, ...]:
        return (*map(self.table.id_of, word), self.space)

    def words_in(self, ids: Iterable[int]) -> list[list[str]]:
        """The symbols of each word. Leading, trailing and repeated spaces make no difference."""
        runs = itertools.groupby(map(self.table.symbol_of, ids), SPACE.__eq__)
        return [list(symbols) for is_space, symbols in runs if not is_space]


def build_table(symbols: Iterable[str]) -> SymbolTable:
    return SymbolTable.from_symbols([BLANK, SPACE, *sorted(symbols)])


def read_token_table(path: Path) -> SymbolTable:
    """Symbol 0 is the blank, whatever its name. The space is added if it is missing."""
    table = SymbolTable.read(path)
    numbered = list(map(table.id_of, table)) == list(range(len(table)))
    if not numbered or len(table) < 2 or table.symbol_of(BLANK_ID) == SPACE:
        raise UserError(
            f"{path} must have the blank as symbol 0, as in `{BLANK} 0`, and number the others "
            "from 1 without gaps."
        )
    return SymbolTable.from_symbols([*table, SPACE])


def letters_of(word: str) -> tuple[str, ...]:
    """A tag such as [noise] is one symbol, and a pause is none."""
    if is_pause(word) or word in (BLANK, SPACE):
        return ()
    return (word,) if is_tag(word) else tuple(word)


def phones_of(lang: LangDir, pronunciation: Sequence[int]) -> tuple[str, ...]:
    """Without their word positions, and without silence, for which the blank stands."""
    silence = lang.phones.symbol_of(lang.optional_silence)
    phones = (
        lang.phones.symbol_of(phone)[: None if lang.word_boundary[phone] == "nonword" else -2]
        for phone in pronunciation
    )
    return tuple(phone for phone in phones if phone != silence)


def collapse(path: np.ndarray) -> list[int]:
    """The tokens that a path of one output for each step spells."""
    merged = path[np.diff(path, prepend=BLANK_ID) != 0]
    return merged[merged != BLANK_ID].tolist()
