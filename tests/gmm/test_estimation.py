import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from asrtrain.gmm.am_diag_gmm import AmDiagGmm, moments_of
from asrtrain.gmm.estimation import reestimated, single_gaussians
from asrtrain.gmm.flat_start import guess_pdfs


def test_log_likelihoods_follow_the_definition():
    random = np.random.default_rng(0)
    weights = np.array([1, 0.2, 0.3, 0.5])
    means, variances = random.normal(size=(4, 5)), random.uniform(0.5, 2, (4, 5))
    frames = random.normal(size=(20, 5)).astype(np.float32)
    each = norm.logpdf(frames[:, None], means, np.sqrt(variances)).sum(axis=2) + np.log(weights)
    expected = np.column_stack([each[:, 0], logsumexp(each[:, 1:], axis=1)])
    mixtures, moments = (
        AmDiagGmm(np.array([0, 1, 4]), weights, means, variances),
        moments_of(frames),
    )
    np.testing.assert_allclose(mixtures.log_likelihoods(moments), expected, atol=1e-3)
    aligned = mixtures.aligned_scores(moments, np.ones(20, np.int32))
    np.testing.assert_allclose(aligned, expected[:, 1], atol=1e-3)


def test_splitting_and_em_recover_a_mixture_and_leave_an_unseen_pdf_usable():
    random = np.random.default_rng(0)
    centres = np.where(random.random((4000, 1)) < 0.25, -3.0, 3.0)
    moments = moments_of((centres + random.normal(size=(4000, 6))).astype(np.float32))
    total = moments.sum(axis=0, dtype=float)
    mixtures = single_gaussians(np.array([total, 0 * total]), 6)
    for _ in range(15):
        stats = mixtures.empty_stats()
        mixtures.accumulate(moments, np.zeros(4000, np.int32), stats)
        mixtures = reestimated(mixtures, stats, 3, random)
    order = np.argsort(mixtures.weights[:2])
    assert mixtures.offsets.tolist() == [0, 2, 3]
    np.testing.assert_allclose(mixtures.weights[order], [0.25, 0.75], atol=0.02)
    np.testing.assert_allclose(mixtures.means[order].mean(axis=1), [-3, 3], atol=0.1)
    np.testing.assert_allclose(mixtures.variances[:2], 1, atol=0.25)
    assert np.isfinite(mixtures.log_likelihoods(moments)).all()


def test_the_first_guess_gives_pauses_to_silence():
    loudness = np.repeat([0.0, 9, 0, 9, 0], [100, 6, 20, 6, 4])
    pdfs = guess_pdfs(
        loudness, spoken=np.array([1, 2, 3, 4]), silence=np.array([0]), frame_shift=0.01
    )
    assert pdfs.tolist() == np.repeat([0, 1, 2, 0, 3, 4, 0], [100, 3, 3, 20, 3, 3, 4]).tolist()
