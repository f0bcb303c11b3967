"""Networks as ONNX, against torch."""

import numpy as np
import pytest
import torch

from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.model.model import Model
from asrtrain.model.onnx_scorer import OnnxScorer
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.network_export import network_as_onnx
from asrtrain.nnet.options import NetworkOptions
from asrtrain.nnet.tracing import NotExportable

OWN = """
import torch

class Net(torch.nn.Linear):
    def forward(self, inputs):
        logits = super().forward(inputs)
        return {}
"""


def saved(folder, deltas=0, **options):
    torch.manual_seed(0)
    pipeline = InputPipeline(FeatureType(13), PipelineOptions(delta_order=deltas))
    options = NetworkOptions(layers=2, width=16, **options)
    NetworkModel(NetworkSpec(options, pipeline, 7)).save(folder)
    return Model.load(folder)


@pytest.mark.parametrize(
    "options",
    [
        {"network": "mlp", "activation": "sigmoid", "left_context": 3, "deltas": 2},
        {"network": "tdnn", "subsampling": 1, "activation": "gelu"},
        {"network": "tdnn", "subsampling": 3, "right_context": 1},
        {"network": "cnn-tdnn"},
        {"network": "cnn-tdnn", "subsampling": 3, "deltas": 1},
        {"network": "lstm"},
        {"network": "blstm", "subsampling": 4},
    ],
    ids=str,
)
def test_onnx_scores_as_torch_does_at_any_length(tmp_path, options):
    on_torch = saved(tmp_path, **options)
    (tmp_path / "model.onnx").write_bytes(network_as_onnx(tmp_path))
    on_onnx = Model.load(tmp_path)
    assert isinstance(on_onnx.scorer, OnnxScorer)
    assert not isinstance(on_torch.scorer, OnnxScorer)
    for frames in (2, 3, 12, 77, 1000):
        inputs = np.random.default_rng(frames).normal(size=(frames, on_torch.pipeline.dim))
        for softmax in (True, False):
            expected = on_torch.scorer.scores(inputs, softmax)
            np.testing.assert_allclose(on_onnx.scorer.scores(inputs, softmax), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("logits if inputs.max() < 100 else -logits", "line 7 of .*net.py depends on"),
        ("logits + torch.randn_like(logits)", "it differs by"),
        ("torch.special.bessel_j0(logits)", "bessel"),
        ("logits / (logits - logits.mean(1)).norm(dim=1)", "length 1 torch fails: .*NaN"),
    ],
)
def test_a_network_that_onnx_would_change_is_not_exported(tmp_path, result, reason):
    (tmp_path / "net.py").write_text(OWN.format(result))
    saved(tmp_path, network=f"{tmp_path}/net.py:Net")
    with pytest.raises(NotExportable, match=reason):
        network_as_onnx(tmp_path)


def test_a_gpu_is_left_to_torch(tmp_path):
    saved(tmp_path)
    (tmp_path / "model.onnx").touch()
    assert Model.load(tmp_path, "cuda:1").scorer_file == "model.safetensors"
