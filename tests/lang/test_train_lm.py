import functools
import math
import os
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.lm.arpa import read_arpa
from asrtrain.lm.kneser_ney import estimate
from asrtrain.steps.train_lm import train_lm
from tests.lang.builders import data_dir, write


def zipf_sentences(seed, count, size):
    rng = random.Random(seed)
    words, weights = [f"w{i}" for i in range(size)], [1 / (i + 1) for i in range(size)]
    return [rng.choices(words, weights, k=rng.randint(1, 9)) for _ in range(count)]


def textbook_model(sentences, order, size):
    """Chen and Goodman's recursion, on dictionaries."""
    padded = [("<s>", *sentence, "</s>") for sentence in sentences]
    lengths = range(1, order + 1)
    plain = Counter(s[i : i + n] for s in padded for n in lengths for i in range(len(s) - n + 1))
    counts = Counter(gram[1:] for gram in plain if len(gram) > 1)
    counts.update({g: c for g, c in plain.items() if len(g) == order or g[0] == "<s>"})
    del counts[("<s>",)]
    seen = Counter((len(gram), count) for gram, count in counts.items())
    following = defaultdict(list)
    for gram, count in counts.items():
        following[gram[:-1]].append(count)

    @functools.cache
    def discount(n, count):
        k, y = min(count, 3), seen[n, 1] / (seen[n, 1] + 2 * seen[n, 2])
        return k and k - (k + 1) * y * seen[n, k + 1] / seen[n, k]

    def probability(gram):
        if not gram:
            return 1 / size
        if not (rivals := following[gram[:-1]]):
            return probability(gram[1:])
        freed = sum(discount(len(gram), count) for count in rivals)
        own = counts[gram] - discount(len(gram), counts[gram])
        return (own + freed * probability(gram[1:])) / sum(rivals)

    return probability


@pytest.mark.parametrize("order", [1, 2, 3])
def test_estimates_equal_the_textbook_recursion(order):
    sentences = zipf_sentences(0, 1200, 2000)
    model = estimate(sentences, order)
    probability = textbook_model(sentences, order, len(model.vocabulary) - 1)
    for sentence in sentences[:10] + zipf_sentences(1, 20, 2000):
        tokens = ("<s>", *sentence, "</s>")
        known = tuple(word if word in model.index else "<unk>" for word in tokens)
        truth = [probability(known[: i + 1][-order:]) for i in range(1, len(tokens))]
        assert np.exp(model.log_probs(sentence)) == pytest.approx(truth)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize(
    "sentences",
    [[["a"]], [["a", "b"]] * 50, [["a"] * 9, ["<unk>"]], zipf_sentences(2, 150, 12)],
    ids=["one word", "one sentence", "repeats", "small vocabulary"],
)
def test_every_history_sums_to_one(tmp_path, sentences, order):
    text = write(tmp_path / "corpus", "\n".join(map(" ".join, sentences)))
    train_lm(text, tmp_path / "lm", order=order, vocabulary=write(tmp_path / "more", "x\ny"))
    model = read_arpa(tmp_path / "lm")
    words = [index for word, index in model.index.items() if word != "<s>"]
    for history in [[], *(row for table in model.tables[:-1] for row in table.words.tolist())]:
        probabilities = np.exp(model.score(np.array([[*history, word] for word in words])))
        assert probabilities.min() > 0
        assert probabilities.sum() == pytest.approx(1, abs=1e-4)


def test_perplexity_and_oov_rate_worked_by_hand(tmp_path):
    # Counts a 2, b 1, </s> 1 give up 1, 0.5 and 0.5, which a, b, </s> and <unk> share.
    text, cv = write(tmp_path / "corpus", "a a b"), write(tmp_path / "cv", "a new")
    summary = train_lm(text, tmp_path / "lm", order=1, cv=cv)
    assert f"perplexity {1 / math.sqrt(1.5 / 4 * 1 / 4):.2f}, OOV rate 50.00%" in summary


def test_added_text_is_spelt_as_the_transcripts_are(tmp_path):
    data = data_dir(tmp_path / "data", "HELLO [noise] 'EM", "<s> HELLO <UNK> </s>")
    more = write(tmp_path / "more text", "Hello, café!\n\n…\n")
    train_lm([more, data / "text"], tmp_path / "lm.gz", vocabulary=write(tmp_path / "list", "new"))
    expected = {"<s>", "</s>", "<unk>", "HELLO", "[noise]", "'EM", "CAFÉ", "NEW"}
    assert set(read_arpa(tmp_path / "lm.gz").vocabulary) == expected


def test_a_rerun_gives_the_same_bytes_and_a_text_is_never_overwritten(tmp_path):
    first, second = write(tmp_path / "first", "a b"), write(tmp_path / "second", "b c")
    train_lm(first, tmp_path / "lm.gz")
    before = (tmp_path / "lm.gz").read_bytes()
    train_lm(first, tmp_path / "lm.gz")
    assert (tmp_path / "lm.gz").read_bytes() == before
    with pytest.raises(UserError, match="not an ARPA file"):
        train_lm(first, second)
    assert second.read_text() == "b c"


def test_a_pipe_is_refused_rather_than_half_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="read only once"):
        train_lm(tmp_path / "pipe", tmp_path / "lm")


def test_a_text_without_words_is_refused(tmp_path):
    with pytest.raises(UserError, match="has no words"):
        train_lm(write(tmp_path / "corpus", "\n...\n"), tmp_path / "lm")
