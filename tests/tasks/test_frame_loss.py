import math

import pytest
import torch
from torch.nn import functional as F

from asrtrain.tasks.frames import CrossEntropy, FrameTargets
from asrtrain.training.task import Batch


class Given(torch.nn.Module):
    """Its inputs are its logits."""

    def forward(self, inputs, lengths):
        return inputs


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_subsampled_loss_is_that_of_repeated_outputs(smoothing):
    torch.manual_seed(0)
    logits, pdfs = torch.randn(2, 3, 6), torch.randint(6, (2, 8))
    real = torch.arange(8) < torch.tensor([[8], [5]])
    targets = FrameTargets(pdfs[..., None], real[..., None].float(), real.sum(1))
    outcome = CrossEntropy(3, False, smoothing)(Given(), Batch(logits, targets, 13))
    repeated = logits.repeat_interleave(3, dim=1)[:, :8][real]
    expected = F.cross_entropy(repeated, pdfs[real], reduction="sum", label_smoothing=smoothing)
    torch.testing.assert_close(outcome.loss, expected)
    assert outcome.count == 13
    assert outcome.sums["error"] == (repeated.argmax(1) != pdfs[real]).sum()


def test_soft_targets_by_hand():
    logits = torch.tensor([[[0.5, 0.25, 0.25], [0.2, 0.2, 0.6]]]).log()
    pdfs, weights = torch.tensor([[[1, 0], [2, 0]]]), torch.tensor([[[1.5, 0.5], [1.0, 0.0]]])
    batch = Batch(logits, FrameTargets(pdfs, weights, torch.tensor([2])), 2)
    outcome = CrossEntropy(1, soft=True)(Given(), batch)
    divergence = 0.75 * math.log(0.75 / 0.25) + 0.25 * math.log(0.25 / 0.5)
    assert outcome.loss.item() == pytest.approx(2 * divergence - math.log(0.6))
    assert (outcome.count, outcome.sums["error"]) == (3, 2)
