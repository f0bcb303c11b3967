"""Costs of a recurrent language model and an n-gram together, to replace the n-gram's own."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.full_install import import_for
from asrtrain.corpus.normalise import case_of, is_tag
from asrtrain.graph.open_vocabulary import with_unseen_words
from asrtrain.graph.spelt_words import SPELT, is_piece, word_slices
from asrtrain.lang.texts import Spelling
from asrtrain.lang.words import SENTENCE_END, SENTENCE_START, UNKNOWN, lower_if_special
from asrtrain.lm.arpa import read_arpa
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.recurrent_lm import BOUNDARY_ID, UNKNOWN_ID, NumpyLstm, RecurrentLm
from asrtrain.tables.symbols import SymbolTable

Sentence = Sequence[str]

_BATCH_SENTENCES = 100
_ON_TORCH = "asrtrain.tasks.rnnlm.word_lstm:WordLstm.load"
_WEIGHTS = np.linspace(0, 1, 101)


class MatchedRnnlm:
    """A recurrent model over exactly the n-gram's words. `names` respells its own words.

    The words that it lacks share its unknown token's probability, in proportion to their unigram
    probabilities. Those that the n-gram lacks are taken out of its softmax.
    """

    def __init__(self, model: RecurrentLm, names: Sequence[str], ngram: NgramModel) -> None:
        self._model = model
        self._ids = {name: i for i, name in enumerate(names) if name != UNKNOWN}
        unigrams = ngram.score(np.arange(len(ngram.vocabulary))[:, None]).tolist()
        rare = {
            word: log_prob
            for word, log_prob in zip(ngram.vocabulary, unigrams, strict=True)
            if word not in self._ids and word != SENTENCE_START and log_prob > -math.inf
        }
        total = logsumexp(list(rare.values())) if rare else 0.0
        self._log_shares = {word: log_prob - total for word, log_prob in rare.items()}
        common = [i for name, i in self._ids.items() if name in ngram.index]
        if common == [BOUNDARY_ID]:
            raise UserError(
                f"The n-gram has none of the recurrent model's words ({first_few(names[2:])}). "
                "Train both on text of the same language and spelling."
            )
        self._mask = np.full(len(names), -math.inf, np.float32)
        self._mask[[*common, *([UNKNOWN_ID] if rare else [])]] = 0

    def log_probs(self, sentences: Sequence[Sentence]) -> list[np.ndarray]:
        """Log probabilities of each word and of </s>. Undefined for the n-gram's OOV words."""
        found: list[np.ndarray] = []
        for first in range(0, len(sentences), _BATCH_SENTENCES):
            batch = sentences[first : first + _BATCH_SENTENCES]
            for words, scores in zip(batch, self._token_log_probs(batch), strict=True):
                shares = [self._log_shares.get(word, 0.0) for word in (*words, SENTENCE_END)]
                found.append(scores + shares)
        return found

    def _token_log_probs(self, sentences: Sequence[Sentence]) -> list[np.ndarray]:
        tokens = np.full((len(sentences), 2 + max(map(len, sentences))), -1)
        for row, words in zip(tokens, sentences, strict=True):
            ids = (self._ids.get(word, UNKNOWN_ID) for word in words)
            row[: len(words) + 2] = BOUNDARY_ID, *ids, BOUNDARY_ID
        scores = self._model.token_log_probs(tokens, self._mask).astype(np.float64)
        return np.split(scores, np.cumsum([len(words) + 1 for words in sentences[:-1]], dtype=int))


def interpolate(ngram: np.ndarray, rnnlm: np.ndarray, weight: float) -> np.ndarray:
    """Log probabilities, mixed word by word. `weight` is the share of the recurrent model."""
    with np.errstate(divide="ignore"):
        return np.logaddexp(ngram + np.log(1 - weight), rnnlm + np.log(weight))


@dataclass(frozen=True)
class Perplexities:
    """Perplexities of both models and their mix. As in train-lm, </s> counts and OOVs do not."""

    ngram: float
    rnnlm: float
    interpolated: float
    weight: float
    tokens: int
    oovs: int

    @classmethod
    def at_best_weight(
        cls, ngram: NgramModel, rnnlm: MatchedRnnlm, sentences: Iterable[Sentence]
    ) -> "Perplexities":
        totals, tokens, oovs = np.zeros(len(_WEIGHTS)), 0, 0
        sentences = iter(sentences)
        while batch := list(itertools.islice(sentences, _BATCH_SENTENCES)):
            first = np.concatenate([ngram.log_probs(sentence) for sentence in batch])
            second = np.concatenate(rnnlm.log_probs(batch))
            words = (word for sentence in batch for word in (*sentence, SENTENCE_END))
            known = np.array([word in ngram.index and word != UNKNOWN for word in words])
            known &= np.isfinite(first)
            totals += [
                interpolate(first[known], second[known], weight).sum() for weight in _WEIGHTS
            ]
            tokens, oovs = tokens + int(known.sum()), oovs + int((~known).sum())
        values, best = np.exp(-totals / max(tokens, 1)).tolist(), int(totals.argmax())
        return cls(values[0], values[-1], values[best], round(_WEIGHTS[best], 2), tokens, oovs)

    def __str__(self) -> str:
        return (
            f"Perplexity: n-gram {self.ngram:.2f}, recurrent {self.rnnlm:.2f}, interpolated "
            f"{self.interpolated:.2f} ({counted(self.tokens, 'token')}, "
            f"without {counted(self.oovs, 'unknown word')})"
        )


class RecurrentCosts:
    """As Kaldi's rnnlmrescore.sh. Both LMs are respelt by make-graph's rule."""

    def __init__(self, words: SymbolTable, arpa: Path, rnnlm: Path, device: str) -> None:
        self._arpa, symbols = arpa, set(words)
        spelling = Spelling(case_of(word for word in symbols if not is_piece(word)))

        def respelt(words: list[str]) -> list[str]:
            guesses = (w if w in symbols or is_tag(w) else spelling.word(w) for w in words)
            return [new if new in symbols else old for new, old in zip(guesses, words, strict=True)]

        model: RecurrentLm
        if device == "cpu":
            model = NumpyLstm(rnnlm)
        else:
            model = import_for(_ON_TORCH, f"--device={device}", "use --device=cpu")(rnnlm, device)
        ngram = read_arpa(arpa)
        if SPELT in symbols:
            ngram = with_unseen_words(ngram)
        names = respelt(ngram.vocabulary)
        self._ngram = ngram if names == ngram.vocabulary else ngram.renamed(names)
        self._rnnlm = MatchedRnnlm(model, respelt(model.words), self._ngram)

    def perplexities(self, sentences: Iterable[Sentence]) -> Perplexities:
        return Perplexities.at_best_weight(self._ngram, self._rnnlm, sentences)

    def changes(self, hypotheses: Sequence[Sentence], weight: float) -> list[float]:
        """What to add to the graph cost of each sequence of a graph's symbols."""
        sentences = [self._words(symbols) for symbols in hypotheses]
        return [
            -interpolate(self._ngram.log_probs(words), neural, weight).sum()
            - cost_in_graph(self._ngram, words)
            for words, neural in zip(sentences, self._rnnlm.log_probs(sentences), strict=True)
        ]

    def _words(self, symbols: Sentence) -> list[str]:
        firsts = (symbols[word.start] for word in word_slices(symbols))
        words = [SPELT if is_piece(first) else lower_if_special(first) for first in firsts]
        if oovs := [word for word in words if word not in self._ngram.index]:
            raise UserError(
                f"{self._arpa} lacks words of the lattices: {first_few(oovs)}. "
                "Name the n-gram that their graph was built from."
            )
        return words


def cost_in_graph(ngram: NgramModel, words: Sequence[str]) -> float:
    """What a graph charges for a sentence: the cost of its cheapest path through the n-gram.

    A graph may back off where the longer n-gram exists, so this can be below the true cost.
    """
    tokens = np.array([ngram.index[word] for word in (SENTENCE_START, *words, SENTENCE_END)])
    # [n, i] is the cost of the n-gram that ends at token i, and of backing off from it.
    entering = np.full((ngram.order + 1, len(tokens)), np.inf)
    leaving = np.zeros_like(entering)
    for n, table in enumerate(ngram.tables[: len(tokens)], 1):
        found = table.find(np.lib.stride_tricks.sliding_window_view(tokens, n))
        ends = np.flatnonzero(found >= 0) + n - 1
        entering[n, ends] = -table.log_probs[found[found >= 0]]
        leaving[n, ends] = -table.backoffs[found[found >= 0]] if n < ngram.order else 0
    # The cheapest way to be in a history of each length, from that of <s> on.
    costs = [np.inf, 0.0] + [np.inf] * (ngram.order - 1)
    for backoffs, arcs in zip(leaving.T[:-1].tolist(), entering.T[1:].tolist(), strict=True):
        for n in range(ngram.order, 0, -1):
            costs[n - 1] = min(costs[n - 1], costs[n] + backoffs[n])
        costs = [np.inf, *(cost + arc for cost, arc in zip(costs[:-1], arcs[1:], strict=True))]
    return min(costs)
