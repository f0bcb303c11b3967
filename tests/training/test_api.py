import copy
import signal
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import asrtrain
from asrtrain.base.logs import batch_bar
from asrtrain.training.signals import Interrupted
from tests.training.toy_task import Points, network


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def arrays(name, size):
    points = Points(name, size)
    return points.points.numpy(), points.labels.numpy()


def accuracy(outputs, targets):
    return (outputs.argmax(1) == targets).float().mean()


def test_monitors_are_exact_means_over_both_sets_with_dropout_off():
    model, sets = network(), {"train": arrays("train", 100), "valid": arrays("valid", 50)}
    options = {"max_epochs": 5, "validate_every": 2, "batch_size": 16, "l2_penalty": 0.01}
    monitors = {"accuracy": accuracy}
    result = asrtrain.fit(model, cross_entropy, "adamw", **sets, monitors=monitors, **options)
    assert [row["epoch"] for row in result.history] == [0, 2, 4, 5]
    assert result.seconds > 0
    last = result.history[-1]
    for side, (inputs, targets) in sets.items():
        pair = model.eval()(torch.tensor(inputs).float()), torch.tensor(targets)
        assert last[side]["loss"] == pytest.approx(cross_entropy(*pair).item(), abs=1e-6)
        assert last[side]["accuracy"] == pytest.approx(accuracy(*pair).item())
    squares = sum(each.square().sum().item() for each in model.parameters())
    assert last["penalty"] == pytest.approx(0.005 * squares)


def test_a_given_optimiser_steps_as_it_would_alone():
    def optimiser_of(model):
        groups = [{"params": [model.weight]}, {"params": [model.bias], "lr": 0.01}]
        return torch.optim.SGD(groups, lr=0.1, momentum=0.9, nesterov=True)

    batches = [batch[:2] for batch in Points("train", 40).batches(1, 0, "cpu")]
    model = nn.Linear(4, 3)
    bare = copy.deepcopy(model)
    asrtrain.fit(model, cross_entropy, optimiser_of(model), batches, max_epochs=2)
    optimiser = optimiser_of(bare)
    for inputs, targets in batches * 2:
        optimiser.zero_grad()
        cross_entropy(bare(inputs), targets).backward()
        optimiser.step()
    torch.testing.assert_close(model.state_dict(), bare.state_dict())


def dataset():
    return TensorDataset(*map(torch.tensor, arrays("train", 64)))


def interrupting_loss():
    calls = iter(range(1000))

    def loss(outputs, targets):
        if torch.is_grad_enabled() and next(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return cross_entropy(outputs, targets)

    return loss


@pytest.mark.parametrize(
    "data", [arrays("train", 64), dataset(), DataLoader(dataset(), batch_size=16, shuffle=True)]
)
def test_the_same_call_resumes_and_then_loads(tmp_path, data):
    def fit(seed, loss, exp):
        torch.manual_seed(seed)
        model = network()
        optimiser = torch.optim.Adam(model.parameters(), 0.01)
        asrtrain.fit(model, loss, optimiser, data, exp=exp, max_epochs=3, batch_size=16)
        return model.state_dict()

    unbroken = fit(0, cross_entropy, None)
    with pytest.raises(Interrupted):
        fit(0, interrupting_loss(), tmp_path)
    torch.testing.assert_close(fit(1, cross_entropy, tmp_path), unbroken, atol=0, rtol=0)
    torch.testing.assert_close(fit(2, pytest.fail, tmp_path), unbroken, atol=0, rtol=0)


def test_other_data_is_refused(tmp_path):
    asrtrain.fit(network(), cross_entropy, "sgd", arrays("one", 9), exp=tmp_path, max_epochs=1)
    with pytest.raises(asrtrain.UserError, match="the training data changed"):
        asrtrain.fit(network(), cross_entropy, "sgd", arrays("two", 9), exp=tmp_path, max_epochs=1)


def test_with_nowhere_to_save_ctrl_c_is_a_keyboard_interrupt():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        asrtrain.fit(network(), interrupting_loss(), "sgd", dataset())
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_epoch": 3}, "Did you mean --max-epochs"),
        ({"optimiser": "adam"}, "one of adamw"),
        ({"train": iter([])}, "needs a length"),
        ({"train": (torch.zeros(3, 4), torch.zeros(2))}, "a row each"),
        ({"train": [torch.zeros(3, 4)]}, "not a pair"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, "one number"),
        ({"monitors": {"count": accuracy}}, "Rename it"),
        ({"criterion": "train-error"}, "counts no errors"),
    ],
)
def test_mistakes_are_named(changes, message):
    given = {"model": network(), "loss": cross_entropy, "optimiser": "sgd", "train": dataset()}
    with pytest.raises(asrtrain.UserError, match=message):
        asrtrain.fit(**given | changes)


def test_bars_show_in_a_notebook_and_not_in_a_log(monkeypatch, caplog, capsys):
    caplog.set_level("INFO", "asrtrain")
    list(batch_bar(range(3), "Logged"))
    import tqdm.auto  # noqa: F401 (it must not meet the stand-in below)

    kernel = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))
    monkeypatch.setitem(sys.modules, "IPython", kernel)
    list(batch_bar(range(3), "Shown"))
    shown = capsys.readouterr().err
    assert "Shown" in shown and "Logged" not in shown


@pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a GPU")
def test_the_model_the_loss_and_the_optimiser_go_to_the_gpu_and_come_back(monkeypatch):
    monkeypatch.undo()
    model, loss, data = network(), nn.CrossEntropyLoss(torch.ones(3)), arrays("train", 40)
    optimiser = torch.optim.Adam(model.parameters())
    for device in "cpu", "cuda", "cpu":
        asrtrain.fit(model, loss, optimiser, data, max_epochs=1, device=device)
        moments = [state["exp_avg"] for state in optimiser.state.values()]
        assert all(tensor.is_cpu for tensor in [*model.parameters(), loss.weight, *moments])
