import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from scipy.special import expit

import asrtrain
from asrtrain.base.conf_files import resolve
from asrtrain.nnet.model import NetworkSpec
from asrtrain.tasks import pretraining
from asrtrain.tasks.frames import frame_task
from asrtrain.tasks.options import FrameOptions, PretrainOptions
from asrtrain.tasks.pretraining import Autoencoder
from asrtrain.training.signals import Interrupted
from asrtrain.training.status import read_status
from tests.conftest import ROOT
from tests.tasks.frame_corpus import PDFS, make_frame_corpus, pipeline_of

CONF = ROOT / "conf"
SHAPE = {"layers": 3, "width": 16, "left_context": 1, "right_context": 1, "threads": 1}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return make_frame_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def exp(corpus, tmp_path_factory):
    pretrain(corpus, folder := tmp_path_factory.mktemp("exp"))
    return folder


def pretrain(corpus, exp, **options):
    settings = SHAPE | {"minibatch_size": 64, "config": CONF / "pretrain.conf"} | options
    return asrtrain.pretrain(corpus.train, corpus.cv, exp, **settings)


def weights(exp):
    return load_file(exp / "model.safetensors")


def test_the_loss_falls_in_every_layer_and_lower_layers_stay(corpus, exp):
    assert len(pretrain(corpus, exp).splitlines()) == 3
    histories = [read_status(exp / f"layer{number}")["history"] for number in (1, 2, 3)]
    for number, history in enumerate(histories, 1):
        start, first, second = (row["valid"]["loss"] for row in history)
        assert start > first > second
        own = weights(exp / f"layer{number}")
        assert f"network.hidden.{number - 1}.weight" in own
        assert all(np.array_equal(own[name], weights(exp)[name]) for name in own)
    assert [rows[-1]["learning_rate"] for rows in histories] == pytest.approx([0.003, 0.01, 0.01])


@pytest.mark.parametrize("layers", [1, 2])
def test_the_loss_by_its_definition(layers):
    network = PretrainOptions(width=7, left_context=0, right_context=0).network(layers)
    model = Autoencoder(NetworkSpec(network, pipeline_of(5), 1), corruption=0.2)
    with torch.no_grad():
        for tensor in model.state_dict().values():
            tensor.normal_()
    named = {name.split(".", 1)[-1]: each.numpy() for name, each in model.state_dict().items()}
    inputs = torch.randn(50, 5)
    clean = (inputs.numpy() + named["shift"]) * named["scale"]
    if layers == 2:
        clean = expit(clean @ named["network.hidden.0.weight"].T + named["network.hidden.0.bias"])
    weight, bias = (named[f"network.hidden.{layers - 1}.{name}"] for name in ("weight", "bias"))
    torch.manual_seed(0)
    noisy = clean * (torch.rand(clean.shape).numpy() >= 0.2)
    decoded = (expit(noisy @ weight.T + bias) @ weight + named["decoder_bias"]).astype(float)
    expected = np.square(decoded - clean)
    if layers == 2:
        expected = -clean * np.log(expit(decoded)) - (1 - clean) * np.log(expit(-decoded))
    torch.manual_seed(0)
    assert model(inputs).item() == pytest.approx(expected.sum(), rel=1e-4)


def test_a_stopped_run_resumes_to_the_same_bytes(corpus, exp, tmp_path, monkeypatch):
    loss, calls = pretraining._reconstruction_loss, iter(range(1000))

    def stopping(model, batch):
        if model.training and model.stack.spec.network.layers == 2 and next(calls) == 15:
            signal.raise_signal(signal.SIGINT)
        return loss(model, batch)

    monkeypatch.setattr(pretraining, "_reconstruction_loss", stopping)
    with pytest.raises(Interrupted, match=r"Saved after 1\.\d+ epochs"):
        pretrain(corpus, tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    pretrain(corpus, tmp_path, layers=2)
    pretrain(corpus, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (exp / "model.safetensors").read_bytes()


def test_a_layer_is_stale_when_the_one_below_trains_on(corpus, tmp_path):
    pretrain(corpus, tmp_path, layers=2, max_epochs=1)
    with pytest.raises(asrtrain.UserError, match="the layer below changed"):
        pretrain(corpus, tmp_path, layers=2)


def test_train_dnn_takes_every_hidden_layer_and_no_output_layer(corpus, exp):
    options = resolve(FrameOptions(), [CONF / "dnn_pretrained.conf"], SHAPE)
    states = []
    for init in (None, exp):
        torch.manual_seed(0)
        task = frame_task([corpus.train], corpus.cv, corpus.ali, replace(options, init=init))
        states.append(task.model.state_dict())
    fresh, started = states
    assert started["network.output.weight"].shape == (PDFS, 16)
    assert not any("output" in name for name in weights(exp))
    for name, tensor in started.items():
        origin = fresh if "output" in name or name == "counts" else weights(exp)
        np.testing.assert_array_equal(tensor, origin[name])


def test_the_two_confs_describe_one_network():
    ours = resolve(PretrainOptions(), [CONF / "pretrain.conf"], {})
    theirs = resolve(FrameOptions(), [CONF / "dnn_pretrained.conf"], {})
    assert ours.network(ours.layers).settled() == theirs.network.settled()
    assert ours.pipeline == theirs.pipeline


def test_pretrained_layers_are_no_acoustic_model(corpus, exp, tmp_path):
    with pytest.raises(asrtrain.UserError, match="pretrained layers, with no output layer"):
        asrtrain.forward(exp, corpus.cv, f"ark:{tmp_path}/out.ark")


def test_a_trained_network_is_not_overwritten(corpus, tmp_path):
    exp = tmp_path / "exp"
    asrtrain.train_dnn(corpus.train, None, corpus.ali, exp, network="mlp", max_epochs=1, **SHAPE)
    with pytest.raises(asrtrain.UserError, match="another kind of run"):
        pretrain(corpus, exp)
    pretrain(corpus, exp, layers=1, if_stale="move-aside")
    assert "network.output.weight" in weights(tmp_path / "exp.stale.1")
