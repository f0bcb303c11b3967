import numpy as np

from asrtrain.lattice.lattice import LATTICE_ARC, Lattice
from asrtrain.lattice.weight_sweep import WeightSweep
from asrtrain.lattice.weights import Weights

LM_WEIGHTS, PENALTIES = range(4, 17), range(-3, 4)


def test_errors_follow_the_weights():
    # Word 1 costs 1 + penalty, and no word costs 8 / lm-weight.
    arcs = np.array([(0, 2, 0, 0, 8), (0, 1, 1, 1, 0), (1, 2, 0, 0, 0)], LATTICE_ARC)
    sweep = WeightSweep([4, 16], [-1, 0, 2])
    sweep.add(Lattice(3, arcs, []), ["1"], lambda words: list(map(str, words)))
    assert sweep.errors.tolist() == [[0, 0, 1], [0, 1, 1]]


def test_a_flat_surface_gives_the_defaults():
    assert WeightSweep(LM_WEIGHTS, PENALTIES).best() == Weights()


def test_a_broad_valley_beats_a_lucky_point():
    sweep = WeightSweep(LM_WEIGHTS, PENALTIES)
    sweep.errors[:] = 30
    sweep.errors[1:4, 1:4] = 24
    sweep.errors[9, 5] = 21
    assert sweep.best() == Weights(6, -1)
    assert sweep.edges(sweep.best()) == []


def test_a_slope_ends_at_the_edge():
    sweep = WeightSweep(LM_WEIGHTS, [0])
    sweep.errors[:, 0] = 5 * np.arange(13)
    assert sweep.best() == Weights(4, 0)
    assert sweep.edges(sweep.best()) == ["lm-weights"]
