"""Symbol tables such as words.txt and phones.txt: a symbol and its id on each line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_lines, write_lines

_LINE = re.compile(r"\s*(\S+)\s+(\d{1,10})\s*", re.ASCII)
_MAX_ID = 2**31 - 1


class SymbolTable:
    """OpenFst's SymbolTable. It iterates in order of id, and a missing entry raises KeyError."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self._ids = dict(sorted(ids.items(), key=lambda item: item[1]))
        self._symbols = {number: symbol for symbol, number in self._ids.items()}

    @classmethod
    def from_symbols(cls, symbols: Iterable[str]) -> Self:
        """Number symbols from 0 in order of first appearance."""
        return cls({symbol: number for number, symbol in enumerate(dict.fromkeys(symbols))})

    @classmethod
    def read(cls, path: Path) -> Self:
        ids: dict[str, int] = {}
        taken: set[int] = set()
        for number, line in read_lines(path):
            match = _LINE.fullmatch(line)
            if match is None or int(match[2]) > _MAX_ID:
                raise UserError(f"{path}:{number}: expected a symbol and its id, as in `<eps> 0`.")
            symbol, symbol_id = match[1], int(match[2])
            if symbol in ids or symbol_id in taken:
                raise UserError(
                    f"{path}:{number}: {symbol} or its id {symbol_id} is repeated. Keep one line."
                )
            ids[symbol] = symbol_id
            taken.add(symbol_id)
        return cls(ids)

    def write(self, path: Path) -> None:
        write_lines(path, (f"{symbol} {number}" for symbol, number in self._ids.items()))

    def id_of(self, symbol: str) -> int:
        return self._ids[symbol]

    def symbol_of(self, symbol_id: int) -> str:
        return self._symbols[symbol_id]

    def __contains__(self, symbol: object) -> bool:
        return symbol in self._ids

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymbolTable) and self._ids == other._ids
