import numpy as np
import pytest
import torch

from asrtrain.loading.chunks import Chunk
from asrtrain.loading.plans import Batching, plan_minibatches
from asrtrain.nnet.device_chunks import ChunkTransfer, DeviceChunk
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.networks import InputLayout, TdnnShape, build_network
from asrtrain.nnet.options import BUILT_IN, NetworkOptions
from asrtrain.nnet.splicing import Splicing
from tests.tasks.frame_corpus import pipeline_of

CPU = torch.device("cpu")
CASES = [("mlp", 1)] + [(name, n) for name in BUILT_IN if name != "mlp" for n in (1, 2, 3)]


@pytest.mark.parametrize(("name", "subsampling"), CASES)
def test_padding_does_not_change_what_a_sequence_gives(name, subsampling):
    torch.manual_seed(0)
    layout = InputLayout(planes=2, bins=9, extra=3)
    options = NetworkOptions(name, layers=3, width=8, subsampling=subsampling)
    network = build_network(layout, 5, options, TdnnShape()).eval()
    inputs, lengths = torch.randn(4, 20, layout.size), torch.tensor([20, 13, 8, 1])
    together = network(inputs, lengths)
    for index, length in enumerate(lengths.tolist()):
        alone = network(inputs[index : index + 1, :length])[0]
        assert alone.shape == (-(-length // subsampling), 5)
        torch.testing.assert_close(together[index, : len(alone)], alone, atol=1e-5, rtol=1e-4)


def test_a_stored_tdnn_keeps_a_shape_that_is_not_the_default(tmp_path):
    shape = TdnnShape(dilations=(3, 1), filters=4)
    options = NetworkOptions("cnn-tdnn", layers=3, width=8)
    model = NetworkModel(NetworkSpec(options, pipeline_of(9), 5, tdnn=shape)).eval()
    model.save(tmp_path)
    inputs = torch.randn(1, 30, 9)
    assert torch.equal(NetworkModel.load(tmp_path)(inputs), model(inputs))


def outputs_with_fixed_weights(name):
    options = NetworkOptions(name, layers=4, width=8)
    spec = NetworkSpec(options, pipeline_of(9, {"extra": 2}), 3, TdnnShape((1, 2, 4), 4))
    model = NetworkModel(spec).double().eval()
    for number, (_, weights) in enumerate(sorted(model.named_parameters())):
        weights.data = (torch.arange(weights.numel()).double() ** 2 + number).sin().view_as(weights)
    frames = (torch.arange(41 * 11).double() ** 2).cos().view(41, 11)
    return model(spec.splicing.whole(frames))[0].mean(0).tolist()


RELEASED_OUTPUTS = {
    "mlp": [9.386654, 9.540999, -0.923195],
    "tdnn": [-2.943309, 0.116115, -3.36895],
    "cnn-tdnn": [-4.366059, -1.513963, 3.365731],
    "lstm": [-1.406843, -1.908109, -1.887314],
    "blstm": [-3.699457, 0.682313, 0.945139],
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_network_computes_what_stored_models_were_trained_with(name):
    assert outputs_with_fixed_weights(name) == pytest.approx(RELEASED_OUTPUTS[name], abs=1e-5)


@pytest.mark.parametrize("window", [1, 5])
def test_splicing_repeats_edge_frames_and_never_reaches_the_next_utterance(window):
    lengths = np.array([3, 11, 1, 6])
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    inputs = np.arange(bounds[-1], dtype=np.float32)[:, None] * np.float32([1, -1])
    expected = [
        [*(min(max(row + offset, begin), begin + length - 1) for offset in (-2, -1, 0, 1)), -row]
        for begin, length in zip(bounds, lengths, strict=False)
        for row in range(begin, begin + length)
    ]
    windows, minibatches = plan_minibatches(lengths, Batching(window, 24), np.random.default_rng(0))
    chunk = Chunk(np.arange(4), bounds, inputs, None, windows, minibatches)
    on_device = DeviceChunk(chunk, Splicing(2, 1, extra=1), ChunkTransfer(CPU))
    for minibatch in minibatches:
        cut = on_device.cut(minibatch)
        assert cut.inputs.tolist() == [[expected[row] for row in rows] for rows in cut.rows]
        owners = np.searchsorted(bounds, cut.rows.numpy(), side="right")
        assert (owners == owners[:, :1]).all()
