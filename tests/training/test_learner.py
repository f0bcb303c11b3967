"""Updates against the same arithmetic written out."""

import copy

import pytest
import torch
from torch import nn

from asrtrain.base.errors import UserError
from asrtrain.training.gradient_check import check_gradient
from asrtrain.training.learner import Learner
from asrtrain.training.task import Batch
from tests.training.toy_task import Points, cross_entropy, make_task, network, options_of

CPU = torch.device("cpu")
BATCHES = list(Points("train", 40).batches(1, 0, CPU))  # of 16, 16 and 8 points


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Linear(4, 3)


def flat(tensors):
    return torch.cat([each.detach().flatten() for each in tensors])


def gradient(model, batch):
    loss = nn.functional.cross_entropy(model(batch.inputs), batch.targets)
    return flat(torch.autograd.grad(loss, list(model.parameters())))


def learner_of(model, **values):
    return Learner(make_task(model), options_of(**{"optimiser": "sgd"} | values), CPU, lambda: 40)


def one_step(model, batches, **values):
    """How far one update at a rate of 1 lowers the weights."""
    learner = learner_of(copy.deepcopy(model), **values)
    for batch in batches:
        learner.accumulate(batch)
    learner.update(1.0)
    return flat(model.parameters()) - flat(learner.model.parameters())


@pytest.mark.parametrize(
    ("values", "kind", "settings"),
    [
        ({"optimiser": "sgd"}, "SGD", {}),
        ({"optimiser": "sgd", "momentum": 0.9}, "SGD", {"momentum": 0.9}),
        ({"optimiser": "adamw", "momentum": 0.8}, "Adam", {"betas": (0.8, 0.999)}),
        ({"optimiser": "rmsprop", "square_decay": 0.95}, "RMSprop", {"alpha": 0.95}),
        ({"optimiser": "adagrad", "epsilon": 0.1}, "Adagrad", {"eps": 0.1}),
        ({"optimiser": "adadelta", "square_decay": 0.5}, "Adadelta", {"rho": 0.5}),
    ],
)
def test_optimisers_match_a_bare_loop_across_an_undone_step(model, values, kind, settings):
    learner = learner_of(copy.deepcopy(model), **values)
    bare = getattr(torch.optim, kind)(model.parameters(), lr=0.1, **settings)
    for batch in BATCHES:
        kept = learner.snapshot()
        for _ in range(2):
            learner.accumulate(BATCHES[0])
            learner.update(5.0)
            learner.restore(kept)
        learner.accumulate(batch)
        learner.update(0.1)
        bare.zero_grad()
        nn.functional.cross_entropy(model(batch.inputs), batch.targets).backward()
        bare.step()
    torch.testing.assert_close(flat(learner.model.parameters()), flat(model.parameters()))


def test_uneven_batches_accumulate_to_the_gradient_of_their_union(model):
    inputs, targets, *_ = zip(*BATCHES, strict=True)
    union = Batch(torch.cat(inputs), torch.cat(targets), 40)
    torch.testing.assert_close(one_step(model, BATCHES), gradient(model, union))


@pytest.mark.parametrize(("name", "divisor"), [("none", 1), ("samples", 40), ("parameters", 15)])
def test_penalties(model, name, divisor):
    values = {"l1_penalty": 0.3, "l2_penalty": 2.0, "penalty_divisor": name}
    weights = flat(model.parameters())
    expected = gradient(model, BATCHES[0]) + (0.3 * weights.sign() + 2 * weights) / divisor
    torch.testing.assert_close(one_step(model, BATCHES[:1], **values), expected)
    penalty = (0.3 * weights.abs().sum() + weights.square().sum()) / divisor
    assert learner_of(model, **values).transforms.penalty() == pytest.approx(float(penalty))


@pytest.mark.parametrize("optimiser", ["sgd", "adamw", "rmsprop"])
def test_weight_decay_spares_biases_and_norms(optimiser):
    model = network().eval()
    plain = one_step(model, BATCHES[:1], optimiser=optimiser)
    decayed = one_step(model, BATCHES[:1], optimiser=optimiser, weight_decay=0.1)
    expected = flat(each * (0.1 if each.ndim == 2 else 0) for each in model.parameters())
    torch.testing.assert_close(decayed - plain, expected)


def test_clipping_follows_the_penalty(model):
    full = gradient(model, BATCHES[0]) + flat(model.parameters())
    clamped = one_step(model, BATCHES[:1], l2_penalty=1, clip_value=0.1)
    torch.testing.assert_close(clamped, full.clamp(-0.1, 0.1))
    scaled = one_step(model, BATCHES[:1], l2_penalty=1, clip_norm=0.1)
    torch.testing.assert_close(scaled, full * 0.1 / full.norm())


@pytest.mark.parametrize("weight", [0.25, 1.0])
def test_adversarial_regulariser(model, weight):
    batch = BATCHES[0]
    slope = (model(batch.inputs).softmax(1) - torch.eye(3)[batch.targets]) @ model.weight
    moved = batch._replace(inputs=batch.inputs + 0.3 * slope.sign().detach())
    expected = (1 - weight) * gradient(model, batch) + weight * gradient(model, moved)
    step = one_step(model, [batch], adversarial_weight=weight, adversarial_step=0.3)
    torch.testing.assert_close(step, expected)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_takes_nearly_the_same_step(model, precision):
    step = one_step(model, BATCHES[:1], precision=precision, clip_norm=100)
    exact = gradient(model, BATCHES[0])
    torch.testing.assert_close(step, exact, atol=5e-3, rtol=0)
    assert not torch.equal(step, exact)


def test_momentum_starts_at_zero_though_the_loss_scaler_skips_the_first_step(model, monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda like: torch.full_like(like, torch.nan))
    before, expected = flat(model.parameters()), gradient(model, BATCHES[0])
    learner = learner_of(model, momentum=0.9, precision="float16")
    for scale in 1e4, 1:  # the first overflows
        learner.accumulate(BATCHES[0]._replace(inputs=BATCHES[0].inputs * scale))
        learner.update(1.0)
    torch.testing.assert_close(before - flat(model.parameters()), expected, atol=0.01, rtol=0.01)


def test_the_average_covers_running_statistics_and_leaves_the_model_as_it_was():
    model = network()
    model.register_buffer("log_prior", torch.tensor(-torch.inf))
    learner = learner_of(model, average_decay=0.2)

    def values():
        return flat([*model.parameters(), model[1].running_mean, model.log_prior])

    expected = values()
    for batch, decay in zip(BATCHES, [1 / 10, 2 / 11, 0.2], strict=True):
        learner.accumulate(batch)
        learner.update(0.5)
        expected = decay * expected + (1 - decay) * values()
    trained = values()
    with learner.average.applied():
        torch.testing.assert_close(values(), expected)
    assert torch.equal(values(), trained)


def test_the_gradient_check_passes_a_right_gradient_and_names_a_wrong_one():
    def leaky(model, batch):
        outcome = cross_entropy(model, batch)
        return outcome._replace(loss=outcome.loss + model[4].bias.detach().sum())

    check_gradient(make_task(network()), BATCHES[0], seed=0)
    with pytest.raises(UserError, match=r"gradient of 4\.bias\["):
        check_gradient(make_task(network(), objective=leaky), BATCHES[0], seed=0)
