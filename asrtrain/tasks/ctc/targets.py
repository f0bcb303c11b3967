"""Transcripts as the tokens that a CTC network is to output."""

import itertools
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.base.errors import UserError, first_few
from asrtrain.base.outputs import fingerprint
from asrtrain.features.feature_set import FeatureSet
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import Coverage, is_pause
from asrtrain.model.ctc.tokens import (
    BLANK_ID,
    Tokens,
    build_table,
    letters_of,
    phones_of,
    read_token_table,
)

log = logging.getLogger(__name__)


Spellings = Mapping[str, Sequence[tuple[str, ...]]]
Variants = Sequence[tuple[int, ...]]  # the ways to say a word, each ending in the space


class TokenTargets:
    """The words of each utterance, and the tokens of each word."""

    def __init__(
        self, sets: Sequence[FeatureSet], lang: Path | None, table: Path | None, subsampling: int
    ) -> None:
        self._words = {
            key: words
            for data in sets
            for key, words in data.transcripts.items()
            if key in data.num_frames
        }
        counts = Counter(itertools.chain.from_iterable(self._words.values()))
        if lang is None:
            self._spellings: Spellings = {word: [letters_of(word)] for word in counts}
            symbols = _symbols_in(self._spellings)
        else:
            self._spellings, symbols = _pronounce(counts, LangDir.load(lang))
        if not _symbols_in(self._spellings):
            raise UserError(f"{sets[0].directories[0] / 'text'} has no words to learn. Add some.")
        self.tokens = Tokens(
            build_table(symbols) if table is None else read_token_table(table),
            "letters" if lang is None else "phones",
            subsampling,
        )
        self._variants = {
            word: [self.tokens.encode(way) for way in ways if all(map(self.tokens.knows, way))]
            for word, ways in self._spellings.items()
            if any(ways)
        }

    def variants(self, key: str) -> list[Variants]:
        """For each word of an utterance, except pauses."""
        return [self._variants[word] for word in self._words[key] if word in self._variants]

    def fault(self, key: str, frames: int, stretch: float = 0.0) -> str | None:
        """Why an utterance cannot be used, if its frames may shrink by the fraction `stretch`."""
        if key not in self._words:
            return "no transcript"
        for word in self._words[key]:
            if self._variants.get(word) == []:
                unseen = itertools.filterfalse(self.tokens.knows, self._spellings[word][0])
                return f"--tokens lacks the symbol {next(unseen)} of {word}"
        needed = sum(min(map(steps_needed, ways)) for ways in self.variants(key))
        steps = -(-max(1, round(frames * (1 - stretch))) // self.tokens.frames_per_step)
        if needed <= steps:
            return None
        options = "--subsampling and --time-stretch leave" if stretch else "--subsampling leaves"
        return f"the transcript needs {needed} steps, and {options} {steps} of {frames} frames"

    def shares(self, keys: Sequence[str], frames: int) -> np.ndarray:
        """Each token's share of the steps, if it takes one step each time and blanks the rest."""
        counts = np.zeros(len(self.tokens.table))
        for word, times in Counter(word for key in keys for word in self._words[key]).items():
            for ids in (ways := self._variants.get(word, [])):
                np.add.at(counts, list(ids), times / len(ways))
        counts[BLANK_ID] = max(frames / self.tokens.frames_per_step - counts.sum(), 0)
        return counts / counts.sum()

    def report_untrained(self, keys: Sequence[str]) -> None:
        """Name the symbols that these utterances never have."""
        words = {word for key in keys for word in self._words[key]}
        trained = _symbols_in({word: self._spellings[word] for word in words})
        if unseen := sorted(_symbols_in(self._spellings) - trained):
            log.warning(
                "Training never has these symbols, so they cannot be recognised: %s.",
                first_few(unseen, 20),
            )

    @property
    def fingerprint(self) -> str:
        return fingerprint(*(fingerprint(f"{key} {self.variants(key)}") for key in self._words))


def steps_needed(ids: Sequence[int]) -> int:
    """Equal neighbours need a blank between them."""
    return len(ids) + sum(a == b for a, b in itertools.pairwise(ids))


def _pronounce(counts: Counter[str], lang: LangDir) -> tuple[Spellings, set[str]]:
    """Each word's pronunciations, and all the phones of the lexicon."""
    lexicon = {
        word: list(dict.fromkeys(phones_of(lang, phones) for _, phones in ways))
        for word, ways in lang.pronunciations.items()
    }
    coverage = Coverage.of(counts, set(filter(lang.find, counts)))
    if coverage.oov_rate > 0.5:
        raise UserError(f"{lang.path} lacks most of the words: {coverage}. Make it for this data.")
    if coverage.missing:
        log.warning("Words that %s lacks are trained as noise: %s.", lang.path, coverage)
    spellings = {
        word: [] if is_pause(word) else list(filter(None, lexicon[lang.find(word) or lang.oov_id]))
        for word in counts
    }
    return spellings, {phone for ways in lexicon.values() for way in ways for phone in way}


def _symbols_in(spellings: Spellings) -> set[str]:
    return {symbol for ways in spellings.values() for way in ways for symbol in way}


def choose_variants(log_posteriors: np.ndarray, words: Sequence[Variants]) -> list[int]:
    """The tokens on the best path through [steps, tokens] that spells the words in any way.

    Words can be searched one after another, because the space keeps their tokens apart.
    """
    if all(len(variants) == 1 for variants in words):
        return [token for (only,) in words for token in only]
    scores = np.ascontiguousarray(log_posteriors, np.float64)
    # At index t: the best score of the words so far, if their last space ends after t steps.
    reached = np.append(0.0, np.full(len(scores), -np.inf))
    trail = []
    for variants in words:
        ends = np.full((len(variants), len(reached)), -np.inf)
        starts = np.zeros(ends.shape, np.int64)
        for number, tokens in enumerate(variants):
            _follow(scores, np.array(tokens, np.int64), reached, ends[number], starts[number])
        best, times = ends.argmax(axis=0), np.arange(len(reached))
        reached = ends[best, times]
        trail.append((variants, best, starts[best, times]))

    blanks_to_end = np.append(np.cumsum(scores[::-1, BLANK_ID])[::-1], 0.0)
    time, chosen = (reached + blanks_to_end).argmax(), []
    for variants, best, began in reversed(trail):
        chosen.append(variants[best[time]])
        time = began[time]
    return [token for tokens in reversed(chosen) for token in tokens]


@kernel
def _follow(
    scores: np.ndarray, tokens: np.ndarray, before: np.ndarray, ends: np.ndarray, starts: np.ndarray
) -> None:
    """Viterbi through one word, from any time in `before`. Fills `ends` and where each began.

    State 0 is the word before, state 2i + 1 the blank before token i, and state 2i + 2 that token.
    """
    size = 2 * len(tokens) + 1
    best, began = np.full(size, -np.inf), np.zeros(size, np.int64)
    for t in range(len(scores)):
        best[0], began[0] = before[t], t
        for state in range(size - 1, 0, -1):
            i, is_token = (state - 1) // 2, state % 2 == 0
            source = state - 1 if best[state - 1] > best[state] else state
            if is_token and (i == 0 or tokens[i] != tokens[i - 1]):
                source = state - 2 if best[state - 2] > best[source] else source
            best[state] = best[source] + scores[t, tokens[i] if is_token else BLANK_ID]
            began[state] = began[source]
        ends[t + 1], starts[t + 1] = best[-1], began[-1]
