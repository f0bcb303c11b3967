import itertools

import numpy as np

from asrtrain.lm.kneser_ney import estimate
from asrtrain.lm.mixing import mixed


def test_listed_ngrams_have_the_mean_probability_and_every_history_sums_to_one():
    rng = np.random.default_rng(0)
    first = estimate([list(rng.choice(list("abcd"), 4)) for _ in range(12)], 3)
    second = estimate([list(rng.choice(list("cdef"), 4)) for _ in range(8)], 2)
    both = mixed(first, second)

    def probability(model, words):
        rows = np.array([[model.index.get(word, len(model.vocabulary)) for word in words]])
        return np.exp(model.score(rows)[0])

    for table in both.tables:
        for words in ([both.vocabulary[i] for i in row] for row in table.words):
            expected = (probability(first, words) + probability(second, words)) / 2
            np.testing.assert_allclose(probability(both, words), expected, rtol=1e-5, atol=1e-30)
    for history in itertools.product(["<s>", *"abcdef"], "abcdef"):
        total = sum(probability(both, [*history, word]) for word in both.vocabulary)
        np.testing.assert_allclose(total, 1, rtol=1e-4)
