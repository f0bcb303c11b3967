"""train-ctc and the decoding of its models, on toy speech."""

import logging
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from asrtrain.base.errors import UserError
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.nnet.model import NetworkModel
from asrtrain.scoring.errors import count_errors
from asrtrain.steps.decode import decode
from asrtrain.steps.forward import forward
from asrtrain.steps.make_graph import make_graph
from asrtrain.steps.nbest import nbest
from asrtrain.steps.train_lm import train_lm
from asrtrain.steps.train_network import train_ctc
from asrtrain.steps.tune_weights import tune_weights
from asrtrain.tasks.ctc.task import CtcLoss, ctc_task
from asrtrain.tasks.init import agreed_shape
from asrtrain.tasks.options import CtcOptions
from tests.gmm import toy_speech

SMALL = {"network": "tdnn", "layers": 2, "width": 32, "device": "cpu", "precision": "float32"}
QUICK = {**SMALL, "warmup_steps": 5, "learning_rate": 0.02, "minibatch_size": 600}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    root = tmp_path_factory.mktemp("ctc é")
    train = toy_speech.write_data(root / "train", toy_speech.utterances(80))
    cv = toy_speech.write_data(root / "cv", toy_speech.utterances(12, seed=1))
    lang = toy_speech.write_lang(train, root / "lang", extra="BED B A D E\nQUIZ Q U I Z\n")
    result = train_ctc([train], cv, root / "exp", max_epochs=12, augment=False, **QUICK)
    return SimpleNamespace(train=train, cv=cv, lang=lang, exp=root / "exp", result=result)


def error_rate(data, text, split=list):
    references, found = read_transcripts(data / "text"), read_transcripts(text)
    counts = [count_errors(split(references[key]), split(found[key])) for key in references]
    return sum(each.errors for each in counts) / sum(each.words for each in counts)


def with_text(data, path, changes):
    """A copy in which the first utterances have other transcripts, or none."""
    shutil.copytree(data, path)
    text = {key: " ".join(words) for key, words in read_transcripts(data / "text").items()}
    text |= dict(zip(text, changes, strict=False))
    lines = (f"{key} {words}\n" for key, words in text.items() if words is not None)
    (path / "text").write_text("".join(lines))
    return path


def test_letters_are_learnt_from_a_flat_start_and_decoded_greedily(toy, tmp_path):
    assert (toy.exp / "tokens.txt").read_text().split()[::2] == ["<blank>", "<space>", *"ABCDE"]
    assert not (toy.exp / "final.mdl").exists()
    errors = [row["valid"]["error"] for row in toy.result.history]
    assert errors[0] > 0.5 and min(errors) < 0.1
    assert f"CER {min(errors):.2%} [" in str(toy.result)
    decode("none", toy.exp, toy.cv, tmp_path)
    assert error_rate(toy.cv, tmp_path / "text", lambda words: list(" ".join(words))) < 0.1


def test_the_usual_commands_decode_with_a_graph(toy, tmp_path):
    graph, out = tmp_path / "graph", tmp_path / "out"
    train_lm([toy.train], tmp_path / "arpa")
    make_graph(toy.lang, tmp_path / "arpa", toy.exp, graph)
    decode(graph, toy.exp, toy.cv, out, nj=2)
    assert error_rate(toy.cv, out / "text") < 0.1
    assert float(tune_weights(out, toy.cv / "text").split()[1]) < 10
    nbest(out, tmp_path / "nbest", n=1)
    words = list(read_transcripts(out / "text").values())
    assert list(read_transcripts(tmp_path / "nbest/text").values()) == words
    ctm = [line.split() for line in (out / "ctm").read_text().splitlines()]
    assert [row[4] for row in ctm] == [word for each in words for word in each]

    forward(toy.exp, toy.cv, f"ark:{tmp_path}/ark")
    decode(graph, toy.exp, toy.cv, tmp_path / "again", log_likelihoods=f"ark:{tmp_path}/ark")
    assert (tmp_path / "again/ctm").read_text() == (out / "ctm").read_text()


def test_a_run_that_dies_in_mid_epoch_resumes_to_the_same_bytes(toy, tmp_path, monkeypatch, caplog):
    def train(name):
        options = {"max_epochs": 2, "checkpoint_minutes": 0, "chunk_bytes": 100_000, **SMALL}
        result = train_ctc([toy.train], toy.cv, tmp_path / name, lang=toy.lang, **options)
        figures = [(row["train"], row["valid"]) for row in result.history]
        return figures, (tmp_path / name / "model.safetensors").read_bytes()

    def dying(self, model, batch):
        steps.append(model.training)
        if sum(steps) == 8:
            raise MemoryError
        return compute(self, model, batch)

    steps, compute = [], CtcLoss.__call__
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(CtcLoss, "__call__", dying)
        train("broken")
    with caplog.at_level(logging.INFO, "asrtrain"):
        assert train("broken") == train("whole")
    assert "broken after 0." in caplog.text


def test_unusable_utterances_are_reported_before_training(toy, tmp_path, caplog):
    frames = [len(each[1]) for each in toy_speech.utterances(80).values()]
    fits_unless_stretched = " ".join("A" * (frames[1] // 4))
    changes = ["AB " * 100, fits_unless_stretched, "AXE", None, "", "AB <sil> E"]
    train = with_text(toy.train, tmp_path / "train", changes)
    (tmp_path / "table").write_text("<ctc> 0\nE 1\nD 2\nC 3\nB 4\nA 5\n")
    train_ctc([train], toy.cv, tmp_path / "exp", tokens=tmp_path / "table", max_epochs=1, **QUICK)
    reasons = (tmp_path / "exp/skipped.txt").read_text().splitlines()
    expected = ["needs 300 steps", "--time-stretch", "symbol X of AXE", "no transcript"]
    for words, reason in zip(expected, reasons, strict=True):
        assert words in reason and words in caplog.text
    assert (tmp_path / "exp/tokens.txt").read_text().split()[::2] == ["<ctc>", *"EDCBA", "<space>"]

    (tmp_path / "table").write_text("<ctc> 0\nA 1\n")
    with pytest.raises(UserError, match=r"cannot be used.*lacks the symbol"):
        train_ctc([train], toy.cv, tmp_path / "other", tokens=tmp_path / "table")


def test_symbols_and_words_that_training_lacks_are_named(toy, tmp_path, caplog):
    cv = with_text(toy.cv, tmp_path / "cv", ["ÉA"])
    ctc_task([toy.train], cv, CtcOptions())
    assert "cannot be recognised: É" in caplog.text
    ctc_task([toy.train], cv, CtcOptions(lang=toy.lang))
    assert "trained as noise" in caplog.text and "ÉA" in caplog.text


def test_init_gives_its_shape_and_layers_and_the_output_only_for_the_same_tokens(toy, tmp_path):
    def start(**options):
        given = CtcOptions(init=toy.exp, **options)
        network, pipeline = agreed_shape(toy.exp, given.network, given.pipeline)
        settled = replace(given, network=network, pipeline=pipeline)
        return ctc_task([toy.train], None, settled).model.state_dict()

    def changed(weights):
        return {name for name in weights if not torch.equal(weights[name], initial[name])} - {
            "counts"
        }

    initial = NetworkModel.load(toy.exp).state_dict()
    assert changed(start()) == set()
    (tmp_path / "table").write_text("<ctc> 0\nE 1\nD 2\nC 3\nB 4\nA 5\n")
    assert changed(start(tokens=tmp_path / "table")) == {
        "network.output.weight",
        "network.output.bias",
    }
    for flag in {"width": 48}, {"cmvn": "none"}, {"subsampling": 3}:
        with pytest.raises(UserError, match="does not fit the network in"):
            train_ctc([toy.train], toy.cv, tmp_path / "exp", init=toy.exp, **flag)
