import numpy as np
import pytest
import torch

from asrtrain.loading.chunks import Chunk
from asrtrain.loading.plans import Batching, plan_minibatches
from asrtrain.nnet.device_chunks import Carrier, DeviceChunk
from asrtrain.nnet.networks import NETWORKS, InputLayout
from asrtrain.nnet.options import NetworkOptions
from asrtrain.nnet.splicing import Splicer

CPU = torch.device("cpu")
CASES = [("mlp", 1)] + [(name, n) for name in NETWORKS if name != "mlp" for n in (1, 2, 3)]


@pytest.mark.parametrize(("name", "subsampling"), CASES)
def test_padding_does_not_change_what_a_sequence_gives(name, subsampling):
    torch.manual_seed(0)
    layout = InputLayout(planes=2, bins=9, extra=3)
    options = NetworkOptions(name, layers=3, width=8, subsampling=subsampling)
    network = NETWORKS[name](layout, 5, options).eval()
    inputs, lengths = torch.randn(4, 20, layout.size), torch.tensor([20, 13, 8, 1])
    together = network(inputs, lengths)
    for index, length in enumerate(lengths.tolist()):
        alone = network(inputs[index : index + 1, :length])[0]
        assert alone.shape == (-(-length // subsampling), 5)
        torch.testing.assert_close(together[index, : len(alone)], alone, atol=1e-5, rtol=1e-4)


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
    on_device = DeviceChunk(chunk, Splicer((2, 1), extra=1, device=CPU), Carrier(CPU))
    for minibatch in minibatches:
        cut = on_device.cut(minibatch)
        assert cut.inputs.tolist() == [[expected[row] for row in rows] for rows in cut.rows]
        owners = np.searchsorted(bounds, cut.rows.numpy(), side="right")
        assert (owners == owners[:, :1]).all()
