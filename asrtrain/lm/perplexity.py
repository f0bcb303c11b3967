"""How well an n-gram model predicts a text."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from asrtrain.lang.words import SENTENCE_END, UNKNOWN, Coverage
from asrtrain.lm.ngrams import NgramModel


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
