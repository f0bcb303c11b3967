"""An n-gram and a recurrent language model as distributions over one vocabulary, and their mix."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logsumexp
from torch.nn.utils.rnn import pad_sequence

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.wording import counted
from asrtrain.lang.words import SENTENCE_END, SENTENCE_START, UNKNOWN
from asrtrain.lm.ngrams import NgramModel
from asrtrain.tasks.rnnlm.word_lstm import BOUNDARY_ID, UNKNOWN_ID, WordLstm

Sentence = Sequence[str]

_BATCH_SENTENCES = 100
_BATCH_LOGITS = 1 << 22
_WEIGHTS = np.linspace(0, 1, 101)


class MatchedRnnlm:
    """A recurrent model over exactly the n-gram's words. `names` respells its own words.

    The words that it lacks share its unknown token's probability, in proportion to their unigram
    probabilities. Those that the n-gram lacks are taken out of its softmax.
    """

    def __init__(self, model: WordLstm, names: Sequence[str], ngram: NgramModel) -> None:
        self._model = model
        self._device = model.bias.device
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
        self._mask = torch.full([len(names)], -math.inf, device=self._device)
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

    @torch.inference_mode()
    def _token_log_probs(self, sentences: Sequence[Sentence]) -> list[np.ndarray]:
        ids = ([self._ids.get(word, UNKNOWN_ID) for word in words] for words in sentences)
        rows = [torch.tensor([BOUNDARY_ID, *row, BOUNDARY_ID]) for row in ids]
        tokens = pad_sequence(rows, batch_first=True, padding_value=-1).to(self._device)
        following = tokens[:, 1:].flatten()
        real = following >= 0
        states = self._model.states(tokens[:, :-1].clamp(min=0))[real]
        step = max(1, _BATCH_LOGITS // len(self._mask))
        scores = [
            (self._model.logits(some) + self._mask).log_softmax(1).gather(1, words[:, None])[:, 0]
            for some, words in zip(states.split(step), following[real].split(step), strict=True)
        ]
        lengths = [len(words) + 1 for words in sentences]
        return [part.numpy() for part in torch.cat(scores).cpu().double().split(lengths)]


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
