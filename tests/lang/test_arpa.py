import gzip
import math
import random

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.lm.arpa import read_arpa, write_arpa
from tests.lang.builders import arpa_text, damaged, log_prob, random_ngrams, write

PLAIN = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-0.5\ta\t-0.25
-2\t<unk>

\\2-grams:
-0.1\t<s> a
-0.2\ta </s>

\\end\\
"""
DIALECTS = {
    "srilm": "\n" + PLAIN,
    "kenlm": "# Input file: text\n" + PLAIN.replace("-99", "0").replace("<unk>", "<unk>\t0"),
    "irstlm": PLAIN.replace("ngram 1=", "ngram  1=      ").replace("-99", "-4.5e+00"),
    "cmu": "Begins with the data mark: \\data\\\nngram 1=nr  # a count\n\\1-grams:\n\\end\\\n"
    + PLAIN.replace("\t", "  ").replace("<unk>", "<UNK>").replace("-1  </s>", "-1 </s> -99.0"),
    "windows": "\ufeff" + PLAIN.replace("\n", " \r\n").rstrip(),
    "empty order": PLAIN.replace("2=2", "2=2\nngram 3=0").replace("\\end", "\\3-grams:\n\\end"),
    "thinned with grep": PLAIN.replace("2=2", "2=99999999999"),
    "absent order": PLAIN.replace("2=2", "2=2\nngram 3=0"),
}


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz", "gzipped.arpa"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_toolkits_file_gives_the_same_probabilities(tmp_path, dialect, name):
    data = DIALECTS[dialect].encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if "gz" in name else data)
    scores = read_arpa(tmp_path / name).log_probs(["a", "new", "a"]) / math.log(10)
    assert scores == pytest.approx([-0.1, -2.25, -0.5, -0.2])


@pytest.mark.parametrize("seed", range(12))
def test_scores_follow_the_definition_and_survive_writing(tmp_path, seed):
    rng = random.Random(seed)
    words, order = ["a", "b", "é", "1", "-2.5", "no\u00a0break"], 1 + seed % 4
    ngrams = random_ngrams(rng, words, order, pruned=seed % 3 == 0)
    model = read_arpa(write(tmp_path / "lm", arpa_text(ngrams)))
    write_arpa(model, tmp_path / "copy.gz")
    copy = read_arpa(tmp_path / "copy.gz")
    for length in range(20):
        tokens = ("<s>", *rng.choices(words, k=length), "</s>")
        truth = [log_prob(ngrams, tokens[: i + 1][-order:]) for i in range(1, len(tokens))]
        assert model.log_probs(tokens[1:-1]) == pytest.approx(truth)
        assert copy.log_probs(tokens[1:-1]) == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "hello", "not an ARPA"),
        ("\\data\\", "iARPA\n\\data\\", "compile-lm"),
        ("\\end\\", "", "ends before"),
        ("2=2", "2=1", "promises 1 2-gram"),
        ("2=2", "3=2", "lm:3"),
        ("<s> a", "<s> b", "lm:12: 'b' has no 1-gram"),
        ("-0.1", "nan", "lm:12"),
        ("-0.1", "0.8", "lm:12"),
        ("-0.25", "inf", "lm:8"),
        ("</s>", "end", "no 1-gram for </s>"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        read_arpa(write(tmp_path / "lm", PLAIN.replace(old, new)))


def test_a_damaged_file_is_refused_or_usable(tmp_path):
    rng = random.Random(0)
    data = arpa_text(random_ngrams(rng, list("abc"), 3)).encode()
    for _ in range(400):
        (tmp_path / "lm").write_bytes(damaged(rng, data))
        try:
            model = read_arpa(tmp_path / "lm")
        except UserError as error:
            assert str(tmp_path / "lm") in str(error)
        else:
            assert not np.isnan(model.log_probs(["a", "b", "c"])).any()
