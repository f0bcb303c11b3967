"""What training computes in quicker ways, against torch's plain operations in double precision."""

import pytest
import torch
from torch.nn import functional as F

from asrtrain.nnet import winograd
from asrtrain.nnet.log_softmax import log_softmax_at
from asrtrain.nnet.networks import InputLayout, TdnnShape, build_network
from asrtrain.nnet.options import NetworkOptions


def assert_same_with_gradients(fast, plain, *tensors):
    results = []
    for function, dtype in (fast, torch.float32), (plain, torch.float64):
        leaves = [tensor.to(dtype, copy=True).requires_grad_() for tensor in tensors]
        output = function(*leaves)
        output.backward(torch.arange(output.numel(), dtype=dtype).sin().view_as(output))
        results.append([output.detach(), *(leaf.grad for leaf in leaves)])
    for ours, truth in zip(*results, strict=True):
        torch.testing.assert_close(ours.double(), truth, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("dilation", [1, 2, 3, 4])
@pytest.mark.parametrize("frames", [1, 3, 16, 30])
def test_winograd_gives_the_convolution_and_its_gradients(frames, dilation):
    def plain(inputs, weight, bias):
        return F.conv1d(inputs.mT, weight[:, :, 0], bias, padding=dilation, dilation=dilation).mT

    torch.manual_seed(0)
    tensors = torch.randn(3, frames, 5), torch.randn(7, 5, 1, 3), torch.randn(7)
    assert_same_with_gradients(lambda *all: winograd.convolve(*all, dilation), plain, *tensors)


def test_the_default_network_trains_the_function_that_it_decodes_with():
    torch.manual_seed(0)
    network = build_network(InputLayout(1, 40, 0), 9, NetworkOptions(dropout=0), TdnnShape())
    inputs, lengths = torch.randn(3, 101, 40), torch.tensor([101, 60, 7])
    assert winograd.is_faster(network.front(inputs, lengths))
    trained, decoded = network.train()(inputs, lengths), network.eval()(inputs, lengths)
    torch.testing.assert_close(trained, decoded, rtol=0, atol=2e-5)


@pytest.mark.parametrize("spread", [1, 100])  # at which most posteriors underflow
def test_entries_of_the_log_softmax_and_their_gradients(spread):
    torch.manual_seed(0)
    indices = torch.randint(6, (2, 9, 4))  # with repeats
    assert_same_with_gradients(
        lambda logits: log_softmax_at(logits, indices),
        lambda logits: logits.log_softmax(2).gather(2, indices),
        spread * torch.randn(2, 9, 6),
    )
