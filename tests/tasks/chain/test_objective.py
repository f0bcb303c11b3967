"""The objective and its gradient, against every path of a tiny graph."""

import itertools
import math

import numpy as np
import pytest
import torch

from asrtrain.hmm.tree import PDF_CLASS, Split, Table, Tree
from asrtrain.tasks.chain.denominator import Denominator, PhoneLm
from asrtrain.tasks.chain.loss import ChainTargets, LfMmi
from asrtrain.tasks.chain.numerators import NumeratorBuilder, PhoneAlignments, Window
from asrtrain.tasks.options import LfMmiOptions
from asrtrain.training.task import Batch

PDFS = 7
# Phone 2 starts with another pdf after phone 1.
_ROOTS = [(0, 1), (Split(0, frozenset([1]), 2, 3), 4), (5, 6)]
TREE = Tree(2, 1, Table(1, (None, *(Table(PDF_CLASS, classes) for classes in _ROOTS))))
SENTENCES = [[1, 2, 3, 2], [1, 3, 2, 1], [2, 2, 1], [1, 2, 1, 3]]


class Aligned(PhoneAlignments):
    """Utterance "a" has these phones, which end at these frames."""

    def __init__(self, phones, ends):
        self._store = self
        self.read = lambda key: np.array([phones, ends])


def builder_for(phones, ends, tolerance, stride=3):
    lm = PhoneLm(SENTENCES)
    graph = Denominator.of(lm, TREE)
    first = graph.first_log_probs(PDFS)
    return graph, NumeratorBuilder(Aligned(phones, ends), TREE, lm, first, stride, tolerance)


def arcs_of(graph):
    """(source, destination, pdf, probability)"""
    entering = zip(
        graph.incoming.columns, graph.incoming.rows(), graph.incoming.values, strict=True
    )
    loops = [(s, s, graph.loop_pdfs[s], 0.5) for s in range(1, len(graph.initial))]
    return [(a, b, graph.entry_pdfs[b], float(p)) for a, b, p in entering] + loops


def denominator_paths(graph, steps, leak):
    """The weight of each pdf sequence. Before each step, and at the end, a path may jump."""
    weights = {((), state): float(chance) for state, chance in enumerate(graph.initial)}
    for _ in range(steps):
        following = {}
        for (pdfs, state), weight in weights.items():
            for source, destination, pdf, probability in arcs_of(graph):
                reach = (source == state) + leak * float(graph.initial[source])
                key = (*pdfs, pdf), destination
                following[key] = following.get(key, 0) + weight * reach * probability
        weights = following
    return [(pdfs, weight * (1 + leak)) for (pdfs, _), weight in weights.items()]


def numerator_paths(builder, phones, ends, first, steps):
    """Cut from every way to give each step of the whole utterance a phone that is near enough."""
    starts, paths = [0, *ends[:-1]], {}
    for entries in itertools.combinations(range(1, ends[-1] // 3), len(phones) - 1):
        owners = np.searchsorted(entries, range(ends[-1] // 3), side="right")
        slack = builder.tolerance
        if not all(starts[i] - slack <= 3 * t < ends[i] + slack for t, i in enumerate(owners)):
            continue
        pdfs, weight, lm = [], 1.0, np.exp(list(map(builder.lm.log_prob, [0, *phones], phones)))
        for t in range(first, first + steps):
            i, enters = owners[t], t in (0, *entries)
            pdfs.append(TREE.pdf([phones[i - 1] if i else 0, phones[i]], 0 if enters else 1))
            opening = math.exp(builder.first_log_probs[pdfs[0]])
            weight *= opening if t == first else 0.5 * (lm[i] if enters else 1)
        paths[tuple(pdfs), tuple(owners[first : first + steps])] = weight
    return [(pdfs, weight) for (pdfs, _), weight in paths.items()]


def log_total(paths, outputs):
    pdfs, weights = zip(*paths, strict=True)
    scores = outputs[np.arange(len(pdfs[0])), np.array(pdfs, int)].sum(1)
    return (scores + torch.tensor(weights).log()).logsumexp(0)


class Outputs(torch.nn.Module):
    def forward(self, inputs, lengths):
        return inputs, inputs * 0.3 if self.training else None


def loss_and_gradient(objective, numerators, outputs, frames, training=False):
    outputs = outputs.detach().requires_grad_()
    batch = Batch(outputs, ChainTargets(numerators, torch.tensor(frames)), sum(frames))
    stats = objective(Outputs().train(training), batch)
    return stats.loss.item(), torch.autograd.grad(stats.loss, outputs)[0]


# float32 takes the kernels, and float64 the batched torch code.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("tolerance", "leak"), [(0, 1e-5), (2, 0.1), (5, 0.3)])
def test_the_loss_and_its_gradient_equal_sums_over_all_paths(dtype, tolerance, leak):
    phones, ends = [1, 2, 3, 2], [7, 11, 17, 24]
    graph, builder = builder_for(phones, ends, tolerance)
    spans = [(0, 3), (2, 3), (5, 3), (3, 1), (4, 2)]
    torch.manual_seed(0)
    outputs = (2 * torch.randn(len(spans), 3, PDFS, dtype=torch.float64)).requires_grad_()
    expected = sum(
        log_total(denominator_paths(graph, steps, leak), rows)
        - log_total(numerator_paths(builder, phones, ends, first, steps), rows)
        for rows, (first, steps) in zip(outputs, spans, strict=True)
    )

    numerators = builder.build([Window("a", 3 * first, 3 * steps, 24) for first, steps in spans])
    objective = LfMmi(graph, 3, LfMmiOptions(leaky_hmm_coefficient=leak))
    loss, gradient = loss_and_gradient(
        objective, numerators, outputs.to(dtype), [3 * steps for _, steps in spans]
    )
    assert loss == pytest.approx(expected.item(), abs=1e-4)
    torch.testing.assert_close(
        gradient.double(), torch.autograd.grad(expected, outputs)[0], atol=1e-5, rtol=0
    )


def test_the_regularisers_add_what_their_definitions_say():
    graph, builder = builder_for([1, 2], [6, 12], tolerance=0)
    numerators = builder.build([Window("a", 0, 12, 12), Window("a", 6, 6, 12)])
    outputs = torch.randn(2, 4, PDFS, generator=torch.Generator().manual_seed(0))
    objective = LfMmi(graph, 3, LfMmiOptions(boost=0, xent_regularize=0.2, l2_regularize=0.01))
    plain, trained = (
        loss_and_gradient(objective, numerators, outputs, [12, 6], mode)[0]
        for mode in (False, True)
    )
    real = torch.cat([outputs[0], outputs[1, :2]])
    xent = -(0.3 * real).log_softmax(1)[range(6), [0, 1, 2, 4, 2, 4]].sum()
    assert trained - plain == pytest.approx(
        float(0.2 * xent + 0.005 * real.square().sum()), abs=1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_boosting_weighs_each_path_by_its_wrong_steps(dtype):
    graph, builder = builder_for([1, 2], [6, 9], tolerance=0)
    outputs = torch.randn(3, PDFS, generator=torch.Generator().manual_seed(0), dtype=dtype)
    paths = [
        (pdfs, weight * math.exp(0.7 * np.not_equal(pdfs, [0, 1, 2]).sum()))
        for pdfs, weight in denominator_paths(graph, 3, 0.1)
    ]
    right = numerator_paths(builder, [1, 2], [6, 9], 0, 3)
    objective = LfMmi(graph, 3, LfMmiOptions(boost=0.7, xent_regularize=0, l2_regularize=0))
    numerators = builder.build([Window("a", 0, 9, 9)])
    loss, _ = loss_and_gradient(objective, numerators, outputs[None], [9], training=True)
    assert loss == pytest.approx(float(log_total(paths, outputs) - log_total(right, outputs)), 1e-4)


def random_minibatch(seed, windows=19):
    """Phones are crowded, and the utterance is stretched, as in training."""
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.choice([1, 2, 3, 9, 14], 90))
    total = max(270, int(ends[-1] * 0.85))
    graph, builder = builder_for(rng.integers(1, 4, 90), ends, rng.integers(6))
    frames = rng.integers(1, 250, windows).tolist()
    firsts = [0, total - frames[1], *(rng.integers(total - n + 1) for n in frames[2:])]
    numerators = builder.build(
        [Window("a", a, n, total) for a, n in zip(firsts, frames, strict=True)]
    )
    outputs = torch.from_numpy(rng.normal(0, 8, (windows, 84, PDFS)))
    return LfMmi(graph, 3, LfMmiOptions()), numerators, outputs, frames


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("seed", range(4))
def test_the_kernels_and_batched_torch_agree_and_always_find_a_path(seed, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    objective, numerators, outputs, frames = random_minibatch(seed)
    scores, steps = (outputs - outputs.amax(2, keepdim=True)).float(), -(-torch.tensor(frames) // 3)
    ours = objective.in_kernels(numerators, scores, steps)
    theirs = objective.in_torch(numerators, scores.to(device), steps.to(device))
    assert abs(ours[0]) < 1e5
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-5, check_device=False)
    for posteriors in ours[1:]:
        is_real = torch.arange(84) < steps[:, None]
        torch.testing.assert_close(posteriors.sum(2), is_real.float(), atol=1e-4, rtol=0)


def test_threads_change_no_bit(monkeypatch):
    objective, numerators, outputs, frames = random_minibatch(0)
    results = []
    for threads in 1, 2:
        monkeypatch.setattr(torch, "get_num_threads", lambda count=threads: count)
        results.append(loss_and_gradient(objective, numerators, outputs.float(), frames))
    assert results[0][0] == results[1][0]
    assert torch.equal(results[0][1], results[1][1])


def test_an_output_of_nan_gives_a_loss_of_nan_for_the_loop_to_roll_back():
    objective, numerators, outputs, frames = random_minibatch(0)
    outputs[3, 0, 2] = math.nan
    assert math.isnan(loss_and_gradient(objective, numerators, outputs.float(), frames)[0])
