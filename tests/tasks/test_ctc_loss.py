"""The loss and the choice of pronunciations against enumeration, and padding against none."""

import itertools
import math

import numpy as np
import pytest
import torch

from asrtrain.model.ctc.tokens import Tokens, build_table
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.options import NetworkOptions
from asrtrain.tasks.ctc.targets import choose_variants, steps_needed
from asrtrain.tasks.ctc.task import CtcLoss, CtcTargets, describe_errors, error_rates
from asrtrain.training.task import Batch
from tests.tasks.frame_corpus import pipeline_of

BLANK, SPACE, A, B = range(4)


def loss_of(model, inputs, words, lengths, subsampling=1):
    tokens = Tokens(build_table("AB"), "letters", subsampling)
    return CtcLoss(tokens)(model, Batch(inputs, CtcTargets(words, torch.tensor(lengths)), 0))


def identity(inputs, lengths):
    return inputs


def path_scores(scores):
    """The score of every path, under what it spells."""
    spelt = {}
    for path in itertools.product(range(4), repeat=len(scores)):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token != BLANK)
        spelt.setdefault(tokens, []).append(sum(scores[t, token] for t, token in enumerate(path)))
    return spelt


@pytest.mark.parametrize("steps", [1, 3, 6])
def test_the_loss_is_the_sum_over_all_paths(steps):
    torch.manual_seed(steps)
    logits = torch.randn(1, steps, 4, dtype=torch.float64)
    spelt = path_scores(logits[0].log_softmax(1).numpy())
    for words in [], [[A]], [[A, B]], [[A, A]], [[A], [A]], [[B, B], [A]], [[A, A, A], [B]]:
        variants = [[(*word, SPACE)] for word in words]
        tokens = tuple(token for (only,) in variants for token in only)
        loss = loss_of(identity, logits, [variants], [steps]).loss.item()
        assert (steps_needed(tokens) <= steps) == (tokens in spelt)
        expected = -np.logaddexp.reduce(spelt[tokens]) if tokens in spelt else math.inf
        assert loss == pytest.approx(expected, rel=1e-12)


def test_the_chosen_pronunciations_are_those_of_the_best_path():
    words = [[(A, SPACE), (B, SPACE), (A, A, SPACE)], [(A, B, SPACE), (B, SPACE)]]
    choices = set()
    for seed in range(25):
        scores = np.random.default_rng(seed).normal(size=(4 + seed % 3, 4)) * 3
        spelt = path_scores(scores)
        possible = {first + second for first, second in itertools.product(*words)} & spelt.keys()
        best = max(possible, key=lambda tokens: max(spelt[tokens]))
        assert tuple(choose_variants(scores, words)) == best
        choices.add(best)
    assert len(choices) > 2


@pytest.mark.parametrize(
    ("network", "subsampling"),
    [("mlp", 1), *itertools.product(["cnn-tdnn", "tdnn", "lstm", "blstm"], [1, 2, 3, 4])],
)
def test_padding_changes_no_loss_count_error_or_gradient(network, subsampling):
    torch.manual_seed(0)
    options = NetworkOptions(network, 2, 8, dropout=0, subsampling=subsampling)
    spec = NetworkSpec(options, pipeline_of(8), 4)
    model = NetworkModel(spec).double()
    lengths = [31, 18, 13]
    words = [[[(A, B, SPACE)], [(B, B, SPACE)]], [[(A, SPACE), (B, A, SPACE)]], []]
    inputs = torch.randn(3, 36, spec.layout.size, dtype=torch.float64)
    together = loss_of(model, inputs, words, lengths, subsampling)
    alone = [
        loss_of(model, inputs[i : i + 1, :frames], [words[i]], [frames], subsampling)
        for i, frames in enumerate(lengths)
    ]
    total = sum(each.loss for each in alone)
    torch.testing.assert_close(together.loss, total)
    assert together.count == sum(math.ceil(frames / subsampling) for frames in lengths)
    assert together.items == [each.items[0] for each in alone]
    gradients = [torch.autograd.grad(x, list(model.parameters())) for x in (together.loss, total)]
    torch.testing.assert_close(*gradients)


def test_errors_are_counted_between_the_words_and_not_around_them():
    paths = [
        [SPACE, A, A, BLANK, B, SPACE, BLANK, SPACE, A],  # AB A, with spare spaces
        [A, BLANK, A, B, SPACE, A, SPACE, BLANK, BLANK],  # AAB A
        [B, B, BLANK, B, SPACE, A, BLANK, BLANK, SPACE],  # BB A
        [A, B, A, SPACE, BLANK, BLANK, BLANK, BLANK, BLANK],  # ABA
    ]
    words = [[(A, B, SPACE)], [(A, SPACE)]]
    items = loss_of(identity, torch.eye(4)[torch.tensor(paths)], [words] * 4, [9] * 4).items
    assert items == [(4, 0, 0, 0), (4, 1, 0, 0), (4, 0, 0, 1), (4, 0, 1, 0)]
    assert describe_errors({"loss": 0.5, **error_rates({}, items)}) == (
        "loss 0.5000, CER 18.75% [6.25%, 25.00%] (ins 6.25%, del 6.25%, sub 6.25%)"
    )
