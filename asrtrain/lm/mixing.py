"""Linear interpolation of n-gram models into one back-off model, as SRILM's ngram -mix-lm."""

import math

import numpy as np

from asrtrain.lm.ngrams import NgramModel, NgramTable

_LEAST_MASS = 1e-9


def mixed(first: NgramModel, second: NgramModel) -> NgramModel:
    """Each n-gram of either has the mean of its two probabilities. Back-offs share the rest."""
    vocabulary = list(dict.fromkeys([*first.vocabulary, *second.vocabulary]))
    index = {word: number for number, word in enumerate(vocabulary)}
    parts = [_renumbered(model, index) for model in (first, second)]
    tables: list[NgramTable] = []
    for order in range(1, max(first.order, second.order) + 1):
        rows = np.concatenate(
            [part.tables[order - 1].words for part in parts if part.order >= order]
        )
        log_probs = np.logaddexp(*(part.score(rows) for part in parts)) - math.log(2)
        table = NgramTable.of(rows, log_probs, np.zeros(len(rows)))
        if tables:
            lower, histories = NgramModel(vocabulary, tables), tables[-1].find(table.words[:, :-1])
            here, below = (
                np.maximum(1 - np.bincount(histories, np.exp(logs), len(tables[-1])), _LEAST_MASS)
                for logs in (table.log_probs, lower.score(table.words[:, 1:]))
            )
            tables[-1].backoffs[:] = np.log(here / below)
        tables.append(table)
    return NgramModel(vocabulary, tables)


def _renumbered(model: NgramModel, index: dict[str, int]) -> NgramModel:
    numbers = np.array([index[word] for word in model.vocabulary], np.int32)
    tables = [NgramTable.of(numbers[t.words], t.log_probs, t.backoffs) for t in model.tables]
    return NgramModel(list(index), tables)
