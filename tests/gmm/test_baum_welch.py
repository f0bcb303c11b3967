import itertools

import numpy as np

from asrtrain.gmm.am_diag_gmm import AmDiagGmm, moments_of
from asrtrain.gmm.baum_welch import accumulate_posteriors


def test_statistics_are_those_of_every_path_summed():
    random = np.random.default_rng(0)
    means, frames = random.normal(size=(3, 1)), random.normal(size=(9, 1))
    chain, scale = np.array([2, 0, 1, 0]), 0.3
    counts, sums = np.zeros(3), np.zeros(3)
    for cuts in itertools.combinations(range(1, 9), 3):
        pdfs = np.repeat(chain, np.diff([0, *cuts, 9]))
        weight = np.exp(-scale * np.square(frames - means[pdfs]).sum() / 2)
        counts += weight * np.bincount(pdfs)
        sums += weight * np.bincount(pdfs, frames[:, 0])
    gmm = AmDiagGmm.single(means, np.ones((3, 1)))
    stats = gmm.empty_stats()
    accumulate_posteriors(gmm, moments_of(frames), np.repeat(chain, [1, 5, 2, 1]), scale, stats)
    expected = np.column_stack([counts, sums]) * len(frames) / counts.sum()
    np.testing.assert_allclose(stats[:, :2], expected, atol=1e-3)
