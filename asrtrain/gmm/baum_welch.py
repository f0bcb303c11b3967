"""Baum-Welch statistics along a Viterbi path.

The path fixes the pronunciations and the pauses. Forward-backward then shares each frame among the
states near its own, so that a wrong boundary of the flat start is not learnt for good.
"""

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.decoder.aligner import runs
from asrtrain.gmm.am_diag_gmm import AmDiagGmm

_REACH = 10  # in states, to either side of the path
_LEAST_POSTERIOR = 1e-4


def accumulate_posteriors(
    gmm: AmDiagGmm, moments: np.ndarray, pdfs: np.ndarray, acoustic_scale: float, stats: np.ndarray
) -> None:
    """As `gmm.accumulate`, for the path through these `pdfs` and those near it."""
    firsts, lasts = runs(pdfs)
    path = np.repeat(np.arange(len(firsts)), lasts - firsts + 1)
    states = path + np.arange(-_REACH, _REACH + 1)[:, None]
    band = pdfs[firsts].take(states, mode="clip")
    scores = np.array([gmm.aligned_scores(moments, row) for row in band], np.float64)
    scores[(states < 0) | (states >= len(firsts))] = -np.inf
    for row, shares in zip(band, band_posteriors(acoustic_scale * scores, path), strict=True):
        kept = shares > _LEAST_POSTERIOR
        gmm.accumulate(moments[kept], row[kept], stats, shares[kept].astype(np.float32))


@kernel
def band_posteriors(scores: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Forward-backward through a chain of states, each of which is kept or left for the next.

    Column t of `scores`, and of the result, is for the states around path[t], which is its middle.
    """
    width, frames = scores.shape
    # A row of padding on each side stands for the states outside the band.
    forward, backward = np.full((width + 2, frames), -np.inf), np.full((width + 2, frames), -np.inf)
    middle = width // 2 + 1
    forward[middle, 0], backward[middle, -1] = scores[middle - 1, 0], scores[middle - 1, -1]
    for early in range(frames - 1):
        late = frames - 2 - early
        ahead, behind = path[early + 1] - path[early], path[late + 1] - path[late]
        for row in range(1, width + 1):
            before = np.logaddexp(forward[row + ahead, early], forward[row + ahead - 1, early])
            after = np.logaddexp(
                backward[row - behind, late + 1], backward[row - behind + 1, late + 1]
            )
            forward[row, early + 1] = before + scores[row - 1, early + 1]
            backward[row, late] = after + scores[row - 1, late]
    posteriors = np.zeros((width, frames))
    for row in range(width):
        for frame in range(frames):
            if scores[row, frame] > -np.inf:
                through = forward[row + 1, frame] + backward[row + 1, frame] - scores[row, frame]
                posteriors[row, frame] = np.exp(through - forward[middle, -1])
    return posteriors
