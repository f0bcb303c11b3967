"""A back-off n-gram model, held as sorted arrays, and its perplexity."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asrtrain.lang.words import SENTENCE_END, SENTENCE_START, UNKNOWN, Coverage


def row_keys(rows: np.ndarray) -> np.ndarray:
    """One sortable value for each row of word indices, in the rows' own order."""
    return np.ascontiguousarray(rows, ">u4").view(f"S{4 * rows.shape[1]}")[:, 0]


@dataclass(frozen=True)
class NgramTable:
    """The n-grams of one order, as sorted and distinct rows of word indices. Logs are natural."""

    words: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray

    @classmethod
    def of(cls, words: np.ndarray, log_probs: np.ndarray, backoffs: np.ndarray) -> "NgramTable":
        """Sort the rows. Of several equal ones, the most probable stays."""
        likeliest_first = np.argsort(-log_probs, kind="stable")
        _, first = np.unique(row_keys(words[likeliest_first]), return_index=True)
        kept = likeliest_first[first]
        return cls(words[kept], log_probs[kept], backoffs[kept])

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def _keys(self) -> np.ndarray:
        return row_keys(self.words)

    def find(self, rows: np.ndarray) -> np.ndarray:
        """The index of each row, or -1."""
        if not len(self):
            return np.full(len(rows), -1)
        keys = row_keys(rows)
        nearest = np.minimum(np.searchsorted(self._keys, keys), len(self) - 1)
        return np.where(self._keys[nearest] == keys, nearest, -1)


@dataclass(frozen=True)
class NgramModel:
    """A back-off LM. `tables[n - 1]` holds the n-grams, as indices into `vocabulary`.

    The vocabulary includes <s> and </s>. The history of every n-gram is itself listed.
    """

    vocabulary: list[str]
    tables: list[NgramTable]

    @property
    def order(self) -> int:
        return len(self.tables)

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}

    def log_probs(self, sentence: Sequence[str]) -> np.ndarray:
        """The log probability of each word and then of the sentence's end.

        A word outside the vocabulary counts as <unk>, or has probability 0 if there is none.
        """
        no_word = len(self.vocabulary)
        unknown = self.index.get(UNKNOWN, no_word)
        words = [
            self.index.get(word, unknown) for word in (SENTENCE_START, *sentence, SENTENCE_END)
        ]
        padded = np.array([no_word] * (self.order - 1) + words)
        return self.score(np.lib.stride_tricks.sliding_window_view(padded, self.order)[1:])

    def score(self, rows: np.ndarray) -> np.ndarray:
        """The log probability of each row's last word, given the words before it."""
        scores = np.full(len(rows), -np.inf)
        for order, table in enumerate(self.tables[: rows.shape[1]], 1):
            if order > 1:
                shorter = self.tables[order - 2]
                history = shorter.find(rows[:, -order:-1])
                scores[history >= 0] += shorter.backoffs[history[history >= 0]]
            found = table.find(rows[:, -order:])
            scores[found >= 0] = table.log_probs[found[found >= 0]]
        return scores

    def with_histories(self) -> "NgramModel":
        """The same probabilities, with the histories that pruning removed listed again."""
        tables = list(self.tables)
        for order in range(self.order - 1, 0, -1):
            table, histories = tables[order - 1], tables[order].words[:, :-1]
            absent = histories[table.find(histories) < 0]
            if len(absent):
                tables[order - 1] = NgramTable.of(
                    np.concatenate([table.words, absent]),
                    np.concatenate([table.log_probs, self.score(absent)]),
                    np.concatenate([table.backoffs, np.zeros(len(absent))]),
                )
        return NgramModel(self.vocabulary, tables)

    def renamed(self, names: Sequence[str | None]) -> "NgramModel":
        """The model with a new name for each word, and without the words named None.

        Where n-grams come to be spelt alike, the most probable one stays.
        """
        vocabulary = list(dict.fromkeys(name for name in names if name is not None))
        index = {name: position for position, name in enumerate(vocabulary)}
        new_index = np.array([-1 if name is None else index[name] for name in names], np.int32)
        tables = []
        for table in self.tables:
            words = new_index[table.words]
            kept = (words >= 0).all(axis=1)
            tables.append(NgramTable.of(words[kept], table.log_probs[kept], table.backoffs[kept]))
        return NgramModel(vocabulary, tables)


@dataclass(frozen=True)
class Perplexity:
    """An LM's perplexity on a text, with </s> and without OOV words, as SRILM's ppl."""

    value: float
    coverage: Coverage

    @classmethod
    def of(cls, model: NgramModel, sentences: Iterable[Sequence[str]]) -> "Perplexity":
        counts: Counter[str] = Counter()
        total, scored = 0.0, 0
        for sentence in sentences:
            counts.update(sentence)
            known = [word in model.index and word != UNKNOWN for word in (*sentence, SENTENCE_END)]
            total += model.log_probs(sentence)[known].sum()
            scored += sum(known)
        return cls(math.exp(-total / max(scored, 1)), Coverage.of(counts, model.index))

    def __str__(self) -> str:
        return f"perplexity {self.value:.2f}, {self.coverage}"
