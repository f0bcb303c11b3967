import math
import random
import signal
from collections import Counter
from itertools import pairwise

import pytest
import torch

import asrtrain
from asrtrain.tasks.options import RnnlmOptions
from asrtrain.tasks.rnnlm import task as rnnlm
from asrtrain.tasks.rnnlm.word_lstm import Vocabulary, WordLstm
from asrtrain.tasks.text_batches import TokenBatches, TokenText
from asrtrain.training.signals import Interrupted
from tests.lang.builders import data_dir, write

TINY = {"width": 16, "minibatch_size": 96, "max_epochs": 2, "threads": 1}


def sentences(seed, count):
    """The last word repeats the first, further back than a trigram sees."""
    rng = random.Random(seed)
    made = ([rng.choice("AB"), *rng.choices("WXYZ", k=rng.randint(1, 2))] for _ in range(count))
    return [" ".join([*words, "THEN", words[0]]) for words in made]


@pytest.fixture
def texts(tmp_path):
    train = data_dir(tmp_path / "tr äin", *sentences(0, 120), "A RARE THEN A")
    return train, write(tmp_path / "cv.txt", "\n".join([*sentences(1, 30), "b, new. Then b"]))


def held_out(cv):
    return [
        line.upper().replace(",", "").replace(".", "").split()
        for line in cv.read_text().splitlines()
    ]


def test_it_learns_what_is_beyond_a_trigram(tmp_path):
    text = write(tmp_path / "text.txt", "\n".join(sentences(0, 240)))
    options = TINY | {"width": 48, "minibatch_size": 192, "max_epochs": 12, "dropout": 0}
    rules = {"schedule": "constant", "learning_rate": 0.01, "average_decay": None}
    asrtrain.train_rnnlm(text, None, tmp_path / "exp", **options, **rules)
    model = WordLstm.load(tmp_path / "exp")
    for first in "AB":
        tokens = torch.tensor([model.vocabulary.ids(["</s>", first, "X", "THEN"])])
        assert model(tokens, torch.tensor([3])).softmax(1)[0, model.vocabulary.index[first]] > 0.8


def test_the_perplexity_is_that_of_each_sentence_alone(texts, tmp_path):
    result = asrtrain.train_rnnlm(*texts, tmp_path / "exp", layers=2, **TINY)
    model, scores = WordLstm.load(tmp_path / "exp"), []
    assert model.vocabulary.words == ["</s>", "<unk>", "A", "B", "THEN", "W", "X", "Y", "Z"]
    for words in held_out(texts[1]):
        ids = model.vocabulary.ids(["</s>", *words, "</s>"])
        logits = model(torch.tensor([ids[:-1]]), torch.arange(len(ids) - 1))
        scores += logits.log_softmax(1)[range(len(ids) - 1), ids[1:]].tolist()
    train, valid = result.best["train"], result.best["valid"]
    assert valid["count"] == len(scores)
    assert valid["perplexity"] == pytest.approx(math.exp(-sum(scores) / len(scores)), rel=1e-5)
    assert train["smoothed_perplexity"] == pytest.approx(math.exp(train["smoothed_loss"]))


def test_the_bias_starts_at_the_log_frequencies(tmp_path):
    text = write(tmp_path / "text.txt", "A A A A B\nB A A A A C\n")
    model = rnnlm.rnnlm_task([text], None, RnnlmOptions(width=4)).model
    assert model.bias.exp().tolist() == pytest.approx([2 / 8, 1 / 8, 1, 2 / 8])


@pytest.mark.parametrize("seed", [None, 3])
def test_an_epoch_has_each_pair_of_neighbours_once_even_in_a_very_long_line(seed):
    rng = random.Random(0)
    lines = [rng.choices("ABCDE", k=length) for length in (1, 2, 30, 1000, 7, 191, 192)]
    vocabulary = Vocabulary(["</s>", "<unk>", *"ABCD"])
    ids = [vocabulary.ids(["</s>", *line, "</s>"]) for line in lines]
    source, found = TokenBatches(TokenText(map(vocabulary.ids, lines)), 200, seed), Counter()
    batches = list(source.batches(1, 0, torch.device("cpu")))
    for inputs, (positions, following), size, _ in batches:
        assert inputs.numel() <= 200
        assert size == len(following)
        found.update(zip(inputs.flatten()[positions].tolist(), following.tolist(), strict=True))
    assert len(batches) == source.num_batches(1)
    assert found == Counter(pair for row in ids for pair in pairwise(row))


def test_a_stopped_run_resumes_to_the_same_bytes(texts, tmp_path, monkeypatch):
    asrtrain.train_rnnlm(*texts, tmp_path / "a", layers=2, **TINY)
    loss, calls = rnnlm.next_word_loss, iter(range(1000))

    def stopping(model, batch):
        if model.training and next(calls) == 20:
            signal.raise_signal(signal.SIGTERM)
        return loss(model, batch)

    monkeypatch.setattr(rnnlm, "next_word_loss", stopping)
    with pytest.raises(Interrupted, match=r"Saved after 1\.\d+ epochs"):
        asrtrain.train_rnnlm(*texts, tmp_path / "b", layers=2, **TINY)
    asrtrain.train_rnnlm(*texts, tmp_path / "b", layers=2, **TINY)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in "ab"}) == 1


def test_other_words_make_a_run_stale(tmp_path):
    text = write(tmp_path / "text.txt", "A B A B\n")
    asrtrain.train_rnnlm(text, None, tmp_path / "exp", **TINY)
    write(text, "A C A C\n")
    with pytest.raises(asrtrain.UserError, match="the training text changed"):
        asrtrain.train_rnnlm(text, None, tmp_path / "exp", **TINY)


def test_it_does_not_train_on_the_held_out_text(texts, tmp_path, caplog):
    train, cv = texts
    with pytest.raises(asrtrain.UserError, match="is also training text"):
        asrtrain.train_rnnlm([train, cv], cv, tmp_path / "exp")
    with pytest.raises(asrtrain.UserError, match=r"has utterances of .*s-000, s-001"):
        asrtrain.train_rnnlm(train, data_dir(tmp_path / "part", *sentences(0, 2)), tmp_path / "exp")
    rnnlm.rnnlm_task([write(tmp_path / "copy.txt", cv.read_text())], cv, RnnlmOptions(width=4))
    assert "31 of the 31 sentences" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"), [("\n...\n", "has no words"), ("ONE TWO\n", "Lower --min-count")]
)
def test_too_little_text(tmp_path, text, message):
    with pytest.raises(asrtrain.UserError, match=message):
        asrtrain.train_rnnlm(write(tmp_path / "text.txt", text), None, tmp_path / "exp")
