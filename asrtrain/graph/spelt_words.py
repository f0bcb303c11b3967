"""The pieces in which an open-vocabulary graph outputs a word that it spells."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from asrtrain.tables.symbols import SymbolTable

SPELT = "<spelt>"  # the LM's word for any of them
_PIECE, _LAST_PIECE = "<piece>", "<last-piece>"
NO_PIECES = 2**31 - 1


def piece_symbol(letters: str, is_last: bool) -> str:
    return (_LAST_PIECE if is_last else _PIECE) + letters


def is_piece(symbol: str) -> bool:
    return symbol.startswith((_PIECE, _LAST_PIECE))


def first_piece(words: SymbolTable) -> int:
    """The pieces that end no word have the ids from this one up. They pay no word penalty."""
    return min((words.id_of(each) for each in words if each.startswith(_PIECE)), default=NO_PIECES)


def word_slices(symbols: Sequence[str]) -> Iterator[slice]:
    """The symbols of each word. A partial path may stop before a word's last piece."""
    start = 0
    for end, symbol in enumerate(symbols, 1):
        if not symbol.startswith(_PIECE) or end == len(symbols):
            yield slice(start, end)
            start = end


def whole_words(symbols: Iterable[str]) -> list[str]:
    symbols = list(symbols)
    letters = [symbol.removeprefix(_PIECE).removeprefix(_LAST_PIECE) for symbol in symbols]
    return ["".join(letters[word]) for word in word_slices(symbols)]


def word_confidences(symbols: Sequence[str], confidences: np.ndarray) -> list[float]:
    """A spelt word is as sure as its weakest piece."""
    return [float(confidences[word].min()) for word in word_slices(symbols)]
