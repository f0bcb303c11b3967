"""The choice of a device, with stand-ins for what torch says of a GPU."""

import pytest
import torch

from asrtrain.base.errors import UserError
from asrtrain.nnet.device import choose_device


def pretend(monkeypatch, built, card):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)


@pytest.mark.parametrize(
    ("built", "card"), [("sm_75 sm_86", (8, 9)), ("sm_90 compute_90", (12, 0)), ("gfx90a", (9, 0))]
)
def test_a_card_with_kernels_is_taken_unless_other_jobs_would_too(monkeypatch, built, card):
    pretend(monkeypatch, built, card)
    assert choose_device("auto").type == "cuda"
    monkeypatch.setattr("asrtrain.jobs.runners.gpu_is_contended", True)
    assert (choose_device("auto").type, choose_device("cuda").type) == ("cpu", "cuda")


@pytest.mark.parametrize(
    ("built", "card"), [("sm_75 sm_120 compute_120", (6, 1)), ("sm_90", (12, 0)), ("sm_86", (8, 0))]
)
def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch, caplog, built, card):
    pretend(monkeypatch, built, card)
    assert choose_device("auto").type == "cpu" and "no kernels" in caplog.text
    with pytest.raises(UserError, match="no kernels"):
        choose_device("cuda")
