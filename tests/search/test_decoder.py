import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.decoder import beam_search, determinise
from asrtrain.lattice.nbest import best_hypotheses
from asrtrain.lattice.weights import Weights
from tests.search.random_graphs import (
    brute_force,
    decoder_for,
    fst_of,
    path_cost,
    random_fst,
    random_scores,
    word_loop,
)

ALL = 10**6


def random_cases(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        fst, scores = random_fst(rng), random_scores(rng, rng.integers(1, 6))
        weights = Weights(rng.uniform(10, 16), rng.uniform(-1, 1))
        yield fst, scores, weights, *brute_force(fst, scores, weights)


def decode(fst, scores, weights, **options):
    return decoder_for(fst, weights.lm_weight, weights.word_penalty, **options).decode(scores)


@pytest.mark.parametrize("lattice_beam", [0, 1.5])
def test_the_best_path_and_all_within_the_lattice_beam_equal_brute_force(lattice_beam):
    outcomes = set()
    for fst, scores, weights, truth, is_partial in random_cases(200):
        decoded = decode(fst, scores, weights, lattice_beam=lattice_beam)
        outcomes.add(decoded and decoded.is_partial)
        if not truth:
            assert decoded is None
            continue
        least = min(truth.values())[0]
        assert decoded.is_partial == is_partial
        assert path_cost(decoded.best, weights) == pytest.approx(least, abs=1e-4)
        assert tuple(decoded.alignment) == truth[decoded.best.words][3]
        found = {
            h.words: path_cost(h, weights) for h in best_hypotheses(decoded.lattice, ALL, weights)
        }
        for words, (cost, *_) in truth.items():
            if cost < least + lattice_beam:
                assert found[words] == pytest.approx(cost, abs=1e-4)
        assert all(cost > truth[words][0] - 1e-4 for words, cost in found.items())
    assert outcomes == {None, False, True}


def test_a_wide_lattice_holds_each_word_sequence_once_with_its_best_costs():
    for fst, scores, weights, truth, _ in random_cases(200):
        if truth:
            lattice = decode(fst, scores, weights).lattice
            assert len(set(lattice.arcs[["source", "word"]].tolist())) == len(lattice.arcs)
            found = best_hypotheses(lattice, ALL, weights)
            assert sorted(each.words for each in found) == sorted(truth)
            assert (np.diff([path_cost(each, weights) for each in found]) > -1e-9).all()
            for each in found:
                costs = each.graph_cost, each.acoustic_cost
                assert costs == pytest.approx(truth[each.words][1:3], abs=1e-3)


def test_pruning_full_buffers_changes_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    fst, scores = word_loop(8), random_scores(rng, 300)
    roomy = decoder_for(fst, lattice_beam=1).decode(scores)
    monkeypatch.setattr(beam_search, "_FIRST_CAPACITY", 2)
    cramped = decoder_for(fst, lattice_beam=1).decode(scores)
    assert cramped.lattice.arcs.tolist() == roomy.lattice.arcs.tolist()


@pytest.mark.parametrize(("options", "word"), [({}, 500), ({"beam": 2}, 1), ({"max_active": 9}, 1)])
def test_pruning_drops_a_path_that_starts_badly(options, word):
    rows = [(0, 1, w, w / 100, w) for w in range(1, 501)] + [(w, 1, 0, 0, w) for w in range(1, 501)]
    fst = fst_of([np.inf] + [10] * 499 + [0], rows)
    assert decoder_for(fst, **options).decode(np.zeros((3, 4))).best.words == (word,)


@pytest.mark.parametrize("lattice_beam", [0, 8])
@pytest.mark.parametrize(("extra", "word"), [(1e-4, 2), (0, 1), (-1e-4, 1)])
def test_homophones_go_by_the_smallest_cost_and_then_by_word_id(lattice_beam, extra, word):
    rows = [(0, 1, 0, 0.1, 0), (0, 2, 2, 3, 1), (0, 2, 1, 3 + extra, 1), (1, 3, 0, 0.1, 1)]
    scores = random_scores(np.random.default_rng(0), 3000) - 100
    decoder = decoder_for(fst_of([np.inf, 0], rows), lattice_beam=lattice_beam)
    assert decoder.decode(scores).best.words == (word,)


def test_confidences_are_posteriors():
    rows = [(0, 1, 1, 0, 1), (0, 1, 2, math.log(3), 1), (1, 2, 3, 0, 2), (2, 3, 1, 0, 3)]
    rows.append((2, 4, 0, 0, 3))
    scores = np.zeros((3, 4))
    scores[2, 2] = 10 * math.log(9)
    decoded = decoder_for(fst_of([np.inf] * 3 + [0], rows)).decode(scores)
    assert decoded.best.words == (1, 3, 1)
    assert decoded.confidences == pytest.approx([0.75, 1, 0.9])


def test_a_lattice_that_cannot_be_determinised_in_full_stays_small_and_keeps_the_best_path():
    scores = random_scores(np.random.default_rng(0), 200) / 8
    decoded = decoder_for(word_loop(8), word_penalty=-1).decode(scores)
    best = decoder_for(word_loop(8), word_penalty=-1, lattice_beam=0).decode(scores).best
    assert 200 < len(decoded.lattice.arcs) < 2 * determinise._ARCS_PER_FRAME * 300
    weights = Weights(word_penalty=-1)
    assert path_cost(decoded.best, weights) == pytest.approx(path_cost(best, weights))
    assert len({each.words for each in best_hypotheses(decoded.lattice, 50, weights)}) == 50


def test_threads_share_a_decoder():
    rng, decoder = np.random.default_rng(0), decoder_for(word_loop(4), lattice_beam=1)
    utterances = [random_scores(rng, 100) for _ in range(12)]
    with ThreadPoolExecutor(3) as pool:
        together = [each.best for each in pool.map(decoder.decode, utterances)]
    assert together == [decoder.decode(each).best for each in utterances]


@pytest.mark.parametrize("impossible", [-np.inf, -1.84e19])
def test_disabled_columns_are_avoided(impossible):
    scores = np.where(np.eye(4)[[2, 2, 0]], 0, impossible)
    assert decoder_for(word_loop(4)).decode(scores).best.words == (3, 1)


def test_no_frames_or_no_possible_label_gives_no_result():
    decoder = decoder_for(word_loop(4))
    assert decoder.decode(np.zeros((0, 4))) is None
    assert decoder.decode(np.full((2, 4), -np.inf)) is None


@pytest.mark.parametrize("scores", [np.zeros((2, 3)), [[0, 0, np.nan, 0]], [[np.inf] * 4]])
def test_bad_scores_are_refused(scores):
    with pytest.raises(UserError, match="log-likelihood"):
        decoder_for(word_loop(4)).decode(scores)


@pytest.mark.parametrize(
    ("fst", "message"),
    [
        (fst_of([0, 0], [(0, 0, 0, -1, 1), (1, 0, 0, 0, 0)]), "cycle"),
        (fst_of([0], [(0, 5, 0, 0, 0)]), "input label 5"),
        (fst_of([], [], start=-1), "empty"),
    ],
)
def test_unusable_graphs_are_refused(fst, message):
    with pytest.raises(UserError, match=message):
        decoder_for(fst)
