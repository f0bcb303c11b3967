"""What people do to train-dnn and its directories without meaning harm."""

import shutil

import pytest
import safetensors.torch
import torch

import asrtrain
from asrtrain.base.conf_files import resolve
from asrtrain.base.options import to_record
from asrtrain.model.model import Model
from asrtrain.model.network_header import KIND, VERSION
from asrtrain.nnet.model import NetworkModel
from asrtrain.nnet.weight_files import write_weights
from asrtrain.tables.codecs import INT_VECTOR
from asrtrain.tasks.options import FrameOptions, PretrainOptions
from tests.tasks.frame_corpus import TINY, make_frame_corpus, write_table
from tests.tasks.test_train_dnn import OWN_NETWORK

QUICK = TINY | {"network": "mlp", "max_epochs": 1, "precision": "float32"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return make_frame_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def exp(corpus, tmp_path):
    train(corpus, tmp_path / "exp")
    return tmp_path / "exp"


def train(corpus, exp, **options):
    return asrtrain.train_dnn(corpus.train, corpus.cv, corpus.ali, exp, **QUICK | options)


def test_defaults_that_suit_one_optimiser_are_not_given_to_another(tmp_path):
    def resolved(defaults, conf, key, **flags):
        (tmp_path / "own.conf").write_text(conf)
        return to_record(resolve(defaults, [tmp_path / "own.conf"], flags))[key]

    usual = to_record(FrameOptions())["weight-decay"]
    assert resolved(FrameOptions(), "--optimiser=adamw", "weight-decay") == usual > 0
    assert resolved(FrameOptions(), "--optimiser=sgd", "weight-decay") == 0
    assert resolved(FrameOptions(), "--weight-decay=0.05", "weight-decay", optimiser="sgd") == 0.05
    assert resolved(PretrainOptions(), "--optimiser=adagrad", "momentum") is None


def test_a_run_that_ends_within_its_warm_up_says_so(corpus, tmp_path, caplog):
    train(corpus, tmp_path / "a", warmup_steps=3)
    assert "warm-up" not in caplog.text
    train(corpus, tmp_path / "b", warmup_steps=200)
    assert "ends within --warmup-steps=200" in caplog.text


def test_a_held_run_that_only_got_worse_says_so(corpus, tmp_path, caplog):
    train(corpus, tmp_path / "a")
    assert "The model scores" not in caplog.text
    train(corpus, tmp_path / "b", optimiser="sgd", learning_rate=300)
    assert "but epoch 0 scored" in caplog.text


@pytest.mark.parametrize("command", ["train_dnn", "train_ctc", "pretrain", "import_nnet1"])
def test_a_gmm_is_not_overwritten(corpus, tmp_path, command):
    (tmp_path / "final.mdl").write_text("precious")
    inputs = {"train_dnn": [corpus.train, None, corpus.ali], "import_nnet1": [corpus.train]}
    with pytest.raises(asrtrain.UserError, match=r"holds final.mdl"):
        getattr(asrtrain, command)(*inputs.get(command, [corpus.train, None]), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["final.mdl"]


@pytest.mark.parametrize("inside", ["", "best"])
def test_a_run_cannot_replace_its_own_start(corpus, exp, inside):
    with pytest.raises(asrtrain.UserError, match=r"is an input|must stay"):
        train(corpus, exp, init=exp / inside, if_stale="move-aside")


def test_a_start_of_which_only_the_output_layer_fits_is_refused(corpus, exp, tmp_path):
    with pytest.raises(asrtrain.UserError, match="No layer"):
        train(corpus, tmp_path / "new", init=exp, network="tdnn")


def test_a_start_with_another_front_end_draws_a_warning(corpus, exp, tmp_path, caplog):
    train(corpus, tmp_path / "new", init=exp, norm_vars=True, activation="tanh")
    assert "was trained with --norm-vars=false --activation=relu, unlike" in caplog.text


def test_labels_that_look_like_transition_ids_draw_a_warning(corpus, tmp_path, caplog):
    train(corpus, tmp_path / "pdfs")
    assert "transition ids" not in caplog.text
    ali = f"ark:{tmp_path}/ali.1"
    write_table(ali, INT_VECTOR, {key: 2 * pdfs + 1 for key, pdfs in corpus.labels.items()})
    train(corpus._replace(ali=ali), tmp_path / "transitions")
    assert "may hold transition ids" in caplog.text


def test_a_lost_file_is_written_again_or_named(corpus, exp, caplog):
    counts = exp / "ali_train_pdf.counts"
    before = counts.read_bytes()
    for _ in range(2):
        counts.unlink()
        train(corpus, exp)
        assert counts.read_bytes() == before
    counts.unlink()
    shutil.rmtree(exp / "checkpoints")
    train(corpus, exp)
    assert "lacks ali_train_pdf.counts" in caplog.text
    assert "starts again" not in caplog.text
    train(corpus, exp, max_epochs=2)
    assert "no checkpoint left, so training starts again" in caplog.text


def test_an_edited_network_makes_its_run_stale(corpus, tmp_path):
    source = tmp_path / "edited.py"
    own = {"network": f"{source}:Mine", "network_arg": "units=9"}
    source.write_text(OWN_NETWORK)
    train(corpus, tmp_path / "exp", **own)
    source.write_text(OWN_NETWORK.replace("Tanh", "Sigmoid"))
    with pytest.raises(asrtrain.UserError, match="source file changed"):
        train(corpus, tmp_path / "exp", **own)


def test_an_edited_network_makes_its_decodes_stale(corpus, tmp_path):
    (source := tmp_path / "decoding.py").write_text(OWN_NETWORK)
    train(corpus, tmp_path / "exp", network=f"{source}:Mine", network_arg="units=9")
    before = Model.load(tmp_path / "exp").fingerprint
    source.write_text(OWN_NETWORK)
    assert Model.load(tmp_path / "exp").fingerprint == before
    source.write_text(OWN_NETWORK.replace("Tanh", "Sigmoid"))
    assert Model.load(tmp_path / "exp").fingerprint != before


def test_a_relative_network_file_is_found_beside_the_model(corpus, tmp_path):
    source, moved = tmp_path / "first.py", tmp_path / "moved"
    source.write_text(OWN_NETWORK)
    train(corpus, tmp_path / "exp", network=f"{source}:Mine", network_arg="units=9")
    model = NetworkModel.load(tmp_path / "exp")
    description = model.spec.to_json()
    description["network"]["network"] = "network.py:Mine"
    write_weights(moved, model, KIND, VERSION, description)
    source.rename(moved / "network.py")
    stored = safetensors.torch.load_file(moved / "model.safetensors")
    torch.testing.assert_close(NetworkModel.load(moved).state_dict(), stored)


@pytest.mark.parametrize("device", ["gpu", "meta", "cuda:x", "cuda:99"])
def test_a_wrong_device_is_named(corpus, exp, tmp_path, device):
    with pytest.raises(asrtrain.UserError, match="--device"):
        asrtrain.evaluate(exp, corpus.cv, corpus.ali, device=device)
    with pytest.raises(asrtrain.UserError, match="--device"):
        asrtrain.forward(exp, corpus.cv, f"ark:{tmp_path}/out", device=device)


def test_a_full_device_is_no_traceback(corpus, tmp_path, monkeypatch):
    def overflow(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(NetworkModel, "forward", overflow)
    with pytest.raises(asrtrain.UserError, match="Lower --minibatch-size"):
        train(corpus, tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "tdnn", "window": 1}, "neighbouring frames"),
        ({"schedule": "stepped", "validate_every": 2}, "acts after each epoch"),
    ],
)
def test_options_that_defeat_each_other_are_refused(corpus, tmp_path, options, message):
    with pytest.raises(asrtrain.UserError, match=message):
        train(corpus, tmp_path, **options)
