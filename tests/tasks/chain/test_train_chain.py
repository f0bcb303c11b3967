"""build-chain-tree, train-chain and the use of their model, on toy speech."""

import logging
import shutil

import numpy as np
import pytest
import torch

import asrtrain
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.vocabulary import base_phone
from asrtrain.nnet.model import NetworkModel
from asrtrain.tasks.chain.task import ChainBatches
from asrtrain.training.status import read_status
from tests.gmm import toy_speech


def test_it_learns_to_recognise_from_its_scores_or_a_table_of_them(toy, tmp_path):
    losses = [row["valid"]["loss"] for row in toy.result.history]
    assert losses[0] > 0.5 and min(losses) < 0.15
    asrtrain.decode(toy.graph, toy.exp, toy.cv, tmp_path / "direct")
    assert read_transcripts(tmp_path / "direct/text") == read_transcripts(toy.cv / "text")
    asrtrain.forward(toy.exp, str(toy.cv), table := f"ark:{tmp_path}/scores")
    asrtrain.decode(toy.graph, toy.exp, toy.cv, tmp_path / "table", log_likelihoods=table)
    assert (tmp_path / "table/ctm").read_text() == (tmp_path / "direct/ctm").read_text()


def test_it_aligns_in_steps_of_three_frames_and_trains_on_from_those(toy, tmp_path):
    asrtrain.align(toy.lang, toy.exp, [toy.train, toy.cv], tmp_path / "ali")
    assert float((tmp_path / "ali/frame_shift").read_text()) == pytest.approx(0.03)
    ali, lang, right = AlignmentDir(tmp_path / "ali"), LangDir.load(toy.lang), []
    for key, ids in ali.transition_ids():
        if key in toy.held_out:
            found = [base_phone(lang, phone) for phone in ali.transitions.phone_of[ids]]
            right += [
                a == b for a, b in zip(found, toy.held_out[key][2][::3], strict=True) if b != "-"
            ]
    assert np.mean(right) > 0.75

    inputs = [toy.train], toy.cv, ali.path, toy.exp
    result = asrtrain.train_chain(*inputs, tmp_path / "exp", init=toy.exp, max_epochs=1)
    assert result.history[0]["valid"]["loss"] < 0.2, "the output layer is kept"


@pytest.mark.parametrize("network", ["tdnn", "cnn-tdnn"])
def test_a_frame_level_network_carries_over_to_the_lower_rate(toy, tmp_path, network):
    shape = {"network": network, "layers": 1, "width": 16, "feature_kind": "fbank"}
    asrtrain.train_dnn([toy.train], toy.cv, str(toy.ali), tmp_path / "dnn", max_epochs=1, **shape)
    still = {"learning_rate": 1e-12, "max_epochs": 1, "samples_per_epoch": 1}
    asrtrain.train_chain(*toy.inputs, tmp_path / "chain", init=tmp_path / "dnn", **still)
    before, after = (NetworkModel.load(tmp_path / name) for name in ("dnn", "chain"))
    assert (before.spec.network.subsampling, after.spec.network.subsampling) == (2, 3)
    steady = torch.randn(toy_speech.DIM).expand(1, 60, -1)
    hidden = []
    for model in before, after:
        model.output_layer().register_forward_pre_hook(lambda _, x: hidden.append(x[0][0, 10]))
        model(steady)
    torch.testing.assert_close(*hidden, atol=1e-4, rtol=1e-4)


def test_an_interrupted_run_resumes_to_the_same_bytes(toy, tmp_path, monkeypatch):
    real = ChainBatches.batches

    def batches(self, epoch, start, device):
        for number, batch in enumerate(real(self, epoch, start, device), start):
            if (epoch, number) == (3, 4):
                raise InterruptedError
            yield batch

    options = toy.options | {"max_epochs": 5, "checkpoint_minutes": 1e-9}
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(ChainBatches, "batches", batches)
        asrtrain.train_chain(*toy.inputs, tmp_path, **options)
    assert 2 <= read_status(tmp_path)["epoch"] < 3
    asrtrain.train_chain(*toy.inputs, tmp_path, **options)
    name = "model.safetensors"
    assert (tmp_path / name).read_bytes() == (toy.exp / name).read_bytes()


def test_a_diverging_run_is_rolled_back(toy, tmp_path):
    options = toy.options | {"optimiser": "sgd", "learning_rate": 1e30, "clip_norm": None}
    with pytest.raises(asrtrain.UserError, match="diverged 3 times in a row"):
        asrtrain.train_chain(*toy.inputs, tmp_path, **options)
    assert [row["decision"] for row in read_status(tmp_path)["history"][1:]] == ["rejected"] * 3


def test_an_utterance_with_more_phones_than_steps_is_named_and_skipped(toy, tmp_path, caplog):
    made = toy_speech.utterances(8, seed=2)
    key, (_, frames, letters) = min(made.items(), key=lambda item: len(item[1][1]))
    made[key] = ["E"] * (len(frames) // 3), frames, letters
    data = toy_speech.write_data(tmp_path / "data", made)
    asrtrain.align(toy.lang, toy.mono, [data, toy.cv], tmp_path / "ali", retry_beam=1e4)
    with caplog.at_level(logging.WARNING):
        inputs = [data], toy.cv, tmp_path / "ali", toy.tree
        asrtrain.train_chain(*inputs, tmp_path / "exp", max_epochs=1, **toy.options)
    reason = f"too short: it has {len(frames) // 3} phones"
    assert f"{key} ({reason}" in caplog.text
    assert (tmp_path / "exp/skipped.txt").read_text().startswith(f"{key} {reason}")


def test_the_gradient_check_passes(toy, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        options = toy.options | {"check_gradient": True, "max_epochs": 1, "minibatch_size": 48}
        options |= {"window": 24, "samples_per_epoch": 1}
        asrtrain.train_chain(*toy.inputs, tmp_path, init=toy.exp, **options)
    assert "The gradient check passed" in caplog.text


def test_mistakes_are_named(toy, tmp_path):
    with pytest.raises(asrtrain.UserError, match=r"not a tree of left biphones.*build-chain-tree"):
        asrtrain.train_chain([toy.train], toy.cv, toy.ali, toy.ali, tmp_path / "exp")
    other = shutil.copytree(toy.tree, tmp_path / "tree")
    (other / "phones.txt").write_text((other / "phones.txt").read_text().replace("Q_", "R_"))
    with pytest.raises(asrtrain.UserError, match="has other phones than"):
        asrtrain.train_chain([toy.train], toy.cv, toy.ali, other, tmp_path / "exp")
    with pytest.raises(asrtrain.UserError, match="has another use"):
        asrtrain.build_chain_tree(toy.train, toy.lang, toy.ali, toy.mono)
    asrtrain.make_graph(toy.lang, toy.arpa, toy.mono, tmp_path / "graph")
    with pytest.raises(asrtrain.UserError, match="from another tree"):
        asrtrain.decode(tmp_path / "graph", toy.exp, toy.cv, tmp_path / "out")
