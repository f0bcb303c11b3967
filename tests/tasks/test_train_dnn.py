import logging
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

import asrtrain
from asrtrain.base.conf_files import resolve
from asrtrain.base.options import to_record
from asrtrain.model.model import Model
from asrtrain.nnet.model import NetworkModel
from asrtrain.tables.codecs import INT_VECTOR, MATRIX, VECTOR
from asrtrain.tables.reading import read_table
from asrtrain.tasks.options import FrameOptions
from tests.conftest import ROOT
from tests.tasks.frame_corpus import PDFS, TINY, make_frame_corpus, write_data_dir, write_table

CONF = ROOT / "conf"
OWN_NETWORK = """
import torch

class Mine(torch.nn.Sequential):
    def __init__(self, inputs, outputs, units, spare=0):
        layers = torch.nn.Linear(inputs, units), torch.nn.Linear(units, outputs + spare)
        super().__init__(layers[0], torch.nn.Tanh(), layers[1])
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return make_frame_corpus(tmp_path_factory.mktemp("corpus"), utterances=60)


@pytest.fixture(scope="module")
def exp(corpus, tmp_path_factory):
    return train(corpus, tmp_path_factory.mktemp("exp"), delta_order=1)


def train(corpus, exp, **options):
    settings = TINY | {"max_epochs": 3, "learning_rate": 0.02, "precision": "float32"} | options
    asrtrain.train_dnn(corpus.train, corpus.cv, corpus.ali, exp, **settings)
    return exp


def forward(exp, data, folder, **options):
    asrtrain.forward(exp, data, f"ark:{folder}/out.ark", **options)
    return dict(read_table(f"ark:{folder}/out.ark", MATRIX))


@pytest.mark.parametrize("network", ["mlp", "tdnn", "cnn-tdnn", "lstm", "blstm"])
def test_each_network_learns_and_forward_agrees_with_validation(corpus, tmp_path, network):
    exp = train(corpus, tmp_path / "exp", network=network)
    evaluation = asrtrain.evaluate(exp, corpus.cv, corpus.ali)
    assert evaluation.accuracy > 0.6
    outputs = forward(exp, corpus.cv, tmp_path, prior_scale=0)
    right = [
        row[pdf] for k in outputs for row, pdf in zip(outputs[k], corpus.labels[k], strict=True)
    ]
    assert -np.mean(right) == pytest.approx(evaluation.loss, abs=1e-4)
    assert len(right) == evaluation.frames


@pytest.mark.parametrize("conf", sorted(CONF.glob("dnn*.conf")), ids=lambda conf: conf.name)
def test_each_shipped_conf_learns(corpus, tmp_path, conf):
    options = TINY | {"width": 48, "max_epochs": 3, "hold_epochs": 3, "precision": "float32"}
    asrtrain.train_dnn(corpus.train, corpus.cv, corpus.ali, tmp_path, config=conf, **options)
    assert asrtrain.evaluate(tmp_path, corpus.cv, corpus.ali).accuracy > 0.6  # chance is 0.2


def test_forward_divides_by_the_training_priors(corpus, exp, tmp_path):
    counts = np.bincount(np.concatenate([v for k, v in corpus.labels.items() if k < "s3"]))
    outputs = forward(exp, corpus.cv, tmp_path)
    assert list(outputs) == [key for key in corpus.labels if key > "s3"]
    for likelihoods in outputs.values():
        total = logsumexp(likelihoods + np.log(counts / counts.sum()), axis=1)
        np.testing.assert_allclose(total, 0, atol=1e-5)


def test_forward_streams_normalised_features_as_nnet_forward_does(corpus, exp, tmp_path, caplog):
    expected = forward(exp, corpus.cv, tmp_path)
    mean = np.concatenate([corpus.features[key] for key in expected]).mean(axis=0)
    write_table(f"ark:{tmp_path}/in", MATRIX, {k: corpus.features[k] - mean for k in expected})
    for key, matrix in forward(exp, f"ark:{tmp_path}/in", tmp_path).items():
        np.testing.assert_allclose(matrix, expected[key], atol=1e-3)
    assert "look raw" not in caplog.text

    raw = forward(exp, f"scp:{corpus.cv}/feats.scp", tmp_path)
    assert "look raw" in caplog.text
    assert np.mean([(raw[k].argmax(1) == corpus.labels[k]).mean() for k in expected]) > 0.5


def test_forward_is_quiet_when_its_reader_leaves(corpus, exp):
    with subprocess.Popen(["true"], stdin=subprocess.PIPE) as reader:
        reader.wait()
        command = [sys.executable, "-m", "asrtrain", "forward", exp, corpus.train, "ark,t:-"]
        done = subprocess.run(command, stdout=reader.stdin, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_features_of_another_size_are_refused(exp, tmp_path):
    data = write_data_dir(tmp_path / "data", {"a-1": np.ones((9, 3), np.float32)})
    with pytest.raises(asrtrain.UserError, match=r"3 dimensions, but the model .* takes 12"):
        forward(exp, data, tmp_path)


def test_a_network_of_ones_own(corpus, tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(OWN_NETWORK)
    monkeypatch.chdir(tmp_path)
    exp = train(corpus, tmp_path / "a", network="my_nets.py:Mine", network_arg="units=9")
    with pytest.raises(asrtrain.UserError, match="units"):
        train(corpus, tmp_path / "b", network="my_nets.Mine")
    with pytest.raises(asrtrain.UserError, match=r"must return \[batch, frames, outputs\]"):
        train(corpus, tmp_path / "c", network="my_nets:Mine", network_arg=["units=9", "spare=1"])
    monkeypatch.chdir(exp)
    assert asrtrain.evaluate(exp, corpus.cv, corpus.ali).accuracy > 0.6
    before = Model.load(exp).fingerprint
    (tmp_path / "my_nets.py").write_text(OWN_NETWORK + "# edited\n")
    assert Model.load(exp).fingerprint != before


def test_only_a_run_with_work_left_is_submitted(corpus, tmp_path):
    exp = train(corpus, tmp_path / "exp", max_epochs=1)
    weights = (exp / "model.safetensors").read_bytes()
    train(corpus, exp, max_epochs=1, cmd="false")
    for change in {"max_epochs": 2}, {"max_epochs": 1, "seed": 5, "if_stale": "move-aside"}:
        with pytest.raises(asrtrain.UserError, match="the runner false"):
            train(corpus, exp, cmd="false", **change)
    assert (exp / "model.safetensors").read_bytes() == weights


def test_a_cpu_meets_one_size_of_shuffled_frames_in_mixed_precision(corpus, tmp_path):
    sizes = {torch.bfloat16: set(), torch.float32: set()}

    def note(module, inputs, outputs):
        if isinstance(module, torch.nn.Linear) and module.training:
            sizes[outputs.dtype].add(len(outputs))

    options = {"network": "mlp", "minibatch_size": 100, "chunk_bytes": 20_000, "max_epochs": 1}
    with torch.nn.modules.module.register_module_forward_hook(note):
        train(corpus, tmp_path, precision="bfloat16", device="cpu", **options)
    assert sizes[torch.bfloat16] == {100}
    assert len(sizes[torch.float32]) > 1


def test_a_stream_tells_what_the_features_cannot(corpus, tmp_path):
    rng = np.random.default_rng(0)
    pdfs = {key: rng.integers(PDFS) for key in corpus.labels}
    hidden = corpus._replace(ali=f"ark:{tmp_path}/ali")
    write_table(hidden.ali, INT_VECTOR, {k: corpus.labels[k] * 0 + pdfs[k] for k in pdfs})
    write_table(f"ark:{tmp_path}/hint", VECTOR, {key: np.eye(PDFS)[pdfs[key]] for key in pdfs})
    stream = f"hint=ark:{tmp_path}/hint"
    exp = train(hidden, tmp_path / "exp", stream=stream, minibatch_size=500, max_epochs=20)
    assert asrtrain.evaluate(exp, corpus.cv, hidden.ali, stream=stream).accuracy > 0.9
    with pytest.raises(asrtrain.UserError, match="needs the stream hint"):
        forward(exp, corpus.cv, tmp_path)


def test_shards_train_as_their_union_does_and_cv_may_be_none(corpus, tmp_path):
    shards = [
        write_data_dir(tmp_path / name, {k: v for k, v in corpus.features.items() if name in k})
        for name in ("s0", "s1", "s2")
    ]
    for name, data in [("sharded", shards), ("whole", corpus.train)]:
        asrtrain.train_dnn(data, "none", corpus.ali, tmp_path / name, max_epochs=1, **TINY)
    sharded, whole = (tmp_path / name / "model.safetensors" for name in ("sharded", "whole"))
    assert sharded.read_bytes() == whole.read_bytes()


def test_a_warm_start_begins_where_the_other_model_ended(corpus, exp, tmp_path, caplog):
    caplog.set_level(logging.INFO, "asrtrain")
    train(corpus, tmp_path / "warm", init=exp, delta_order=1, max_epochs=1)
    loss = asrtrain.evaluate(exp, corpus.cv, corpus.ali).loss
    assert f"Epoch 0: valid loss {loss:.4f}" in caplog.text
    with pytest.raises(asrtrain.UserError, match="No layer"):
        train(corpus, tmp_path / "other", init=exp, network="mlp", num_pdfs=9, width=7)


def test_the_output_bias_starts_at_the_log_priors(corpus, tmp_path):
    model = NetworkModel.load(train(corpus, tmp_path, learning_rate=1e-9, max_epochs=1))
    priors = model.network.output.bias.softmax(0)
    torch.testing.assert_close(priors, model.counts / model.counts.sum(), atol=1e-3, rtol=0)


def test_the_nnet1_conf_resolves_to_kaldis_set_up():
    options = resolve(FrameOptions(), [CONF / "dnn_nnet1.conf"], {})
    pinned = {
        "network": "mlp",
        "layers": 4,
        "width": 512,
        "activation": "sigmoid",
        "dropout": 0,
        "cmvn": "speaker",
        "norm-vars": True,
        "delta-order": 0,
        "augment": False,
        "label-smoothing": 0,
        "prior-bias": False,
        "precision": "float32",
        "optimiser": "sgd",
        "learning-rate": 0.008 * 256,
        "momentum": None,
        "warmup-steps": 0,
        "weight-decay": 0,
        "l1-penalty": 0,
        "l2-penalty": 0,
        "adversarial-weight": 0,
        "clip-norm": None,
        "clip-value": None,
        "average-decay": None,
        "accumulate-batches": 1,
        "schedule": "newbob",
        "criterion": "valid-loss",
        "improvement": "relative",
        "decay-improvement": 0.01,
        "stop-improvement": 0.001,
        "decay-factor": 0.5,
        "rollback": True,
        "hold-epochs": 0,
        "min-epochs": 0,
        "max-epochs": 20,
        "min-learning-rate": 0,
        "patience": None,
        "samples-per-epoch": None,
        "validate-every": 1,
        "max-loss-growth": None,
    }
    assert {key: to_record(options)[key] for key in pinned} == pinned
    assert options.network.context == (5, 5)
    assert (options.batching.window, options.batching.frames) == (1, 256)


def test_a_pdf_that_new_data_lacks_keeps_half_of_its_prior(corpus, exp, tmp_path):
    write_table(
        ali := f"ark:{tmp_path}/ali", INT_VECTOR, {k: v % 2 for k, v in corpus.labels.items()}
    )
    train(corpus._replace(ali=ali), tmp_path / "exp", init=exp, num_pdfs=PDFS, max_epochs=1)
    old, new = (NetworkModel.load(path).counts for path in (exp, tmp_path / "exp"))
    torch.testing.assert_close(new[2:] / new.sum(), old[2:] / old.sum() / 2)
