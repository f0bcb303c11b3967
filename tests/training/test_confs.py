"""The confs of the earlier trainers."""

import pytest

import asrtrain
from asrtrain.training.status import read_status
from tests.conftest import ROOT
from tests.tasks.frame_corpus import TINY, make_frame_corpus

CONF = ROOT / "conf"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("theano_kaldi", {"optimiser": "sgd", "schedule": "threshold", "criterion": "valid-loss"}),
        ("nerv", {"optimiser": "sgd", "schedule": "newbob", "criterion": "valid-error"}),
        ("laia", {"optimiser": "rmsprop", "schedule": "stepped", "criterion": "valid-error"}),
    ],
)
def test_a_conf_trains(tmp_path, name, expected):
    train, cv, ali, *_ = make_frame_corpus(tmp_path)
    options = TINY | {"config": CONF / f"dnn_{name}.conf", "network": "mlp", "max_epochs": 4}
    result = asrtrain.train_dnn(train, cv, ali, tmp_path / "exp", **options)
    assert result.best["score"] < 0.9 * result.history[0]["score"]
    plain = {"clip-norm": None, "average-decay": None, "warmup-steps": 0}
    assert read_status(tmp_path / "exp")["options"].items() >= (expected | plain).items()
