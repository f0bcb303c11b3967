"""What each pronunciation, and a silence on either side of it, costs in a transcript's graph."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.graph.fst_arrays import read_fst
from asrtrain.lang.lang_dir import LangDir

_Phones = tuple[int, ...]


class Gap(NamedTuple):
    """The costs of a word boundary without silence and with it. One may be infinite."""

    plain: float
    silent: float


class LexiconCosts:
    """From the lexicon's own probabilities, and one chance of silence for every gap."""

    def __init__(self, lang: LangDir) -> None:
        self._gap = Gap(_cost(1 - lang.silence_probability), _cost(lang.silence_probability))
        self.start, self.end = self._gap, Gap(0, 0)

    def around(self, word: int, probability: float, phones: _Phones) -> tuple[Gap, Gap]:
        """The costs of entering a pronunciation, and of leaving it."""
        return Gap(_cost(probability), _cost(probability)), self._gap


class KaldiLexiconCosts(LexiconCosts):
    """A lang dir of Kaldi's has its pronunciation and silence probabilities only in L.fst.

    Words begin at one state of it, or with word-specific silence probabilities at two.
    """

    def __init__(self, lang: LangDir) -> None:
        super().__init__(lang)
        self._path, self._silence = lang.path / "L.fst", (lang.optional_silence,)
        self._fst = read_fst(self._path)
        self._known: dict[int, dict[_Phones, tuple[Gap, Gap]]] = {}
        openings = {phones: rest for phones, *rest in self._paths(self._fst.start)}
        if () not in openings or not openings.keys() <= {(), self._silence}:
            raise self._unusual()
        plain_cost, plain = openings[()]
        silent_cost, silent = openings.get(self._silence, (math.inf, plain))
        self._origins = int(plain), int(silent)
        self.start = Gap(plain_cost, silent_cost)
        self.end = Gap(*(float(self._fst.finals[state]) for state in self._origins))

    def around(self, word: int, probability: float, phones: _Phones) -> tuple[Gap, Gap]:
        if word not in self._known:
            self._known[word] = self._read_word(word)
        # A word that force-align has added is not in L.
        return self._known[word].get(phones) or super().around(word, probability, phones)

    def _read_word(self, word: int) -> dict[_Phones, tuple[Gap, Gap]]:
        # For each pronunciation, the whole cost by silence before it and silence after it.
        totals: dict[_Phones, np.ndarray] = {}
        for before, arcs in enumerate(self._word_arcs):
            first, last = np.searchsorted(self._words[before], [word, word + 1])
            for phone, _, weight, state in arcs[first:last].tolist():
                for phones, cost, _ in self._paths(state, (phone,), weight):
                    after = phones[-1:] == self._silence
                    spoken = phones[:-1] if after else phones
                    table = totals.setdefault(spoken, np.full((2, 2), math.inf))
                    table[before, int(after)] = min(table[before, int(after)], cost)
        return {
            phones: (Gap(*table.min(1).tolist()), Gap(*(table[0] - table[0].min()).tolist()))
            for phones, table in totals.items()
        }

    @cached_property
    def _word_arcs(self) -> list[np.ndarray]:
        return [np.sort(self._arcs(state), order="olabel") for state in self._origins]

    @cached_property
    def _words(self) -> list[np.ndarray]:
        return [arcs["olabel"].astype(np.int64) for arcs in self._word_arcs]

    def _paths(
        self, state: int, phones: _Phones = (), cost: float = 0
    ) -> Iterator[tuple[_Phones, float, int]]:
        """The phones, cost and last state of each way on to where a word can begin."""
        pending = [(state, phones, cost, 0)]
        while pending:
            state, phones, cost, length = pending.pop()
            if length > self._fst.num_states:
                raise self._unusual()
            if self._fst.finals[state] < math.inf:
                yield phones, cost, state
                continue
            for phone, word, weight, onward in self._arcs(state).tolist():
                if word:
                    raise self._unusual()
                pending.append((onward, phones + (phone,) * bool(phone), cost + weight, length + 1))

    def _arcs(self, state: int) -> np.ndarray:
        return self._fst.arcs[self._fst.offsets[state] : self._fst.offsets[state + 1]]

    def _unusual(self) -> UserError:
        return UserError(
            f"{self._path} is not laid out as Kaldi's prepare_lang.sh does it, so its "
            "probabilities cannot be read. Make the lang dir with that script or prepare-lang."
        )


def lexicon_costs(lang: LangDir) -> LexiconCosts:
    return KaldiLexiconCosts(lang) if lang.has_costs_in_fst else LexiconCosts(lang)


def _cost(probability: float) -> float:
    return -math.log(probability) if probability else math.inf
