"""The priors that turn a network's posteriors into scaled likelihoods."""

from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.tables.objects import reading_object

# Kaldi's value for a pdf that is ruled out: huge, yet its square still fits a float32.
_RULED_OUT = np.sqrt(np.finfo(np.float32).max)


def log_priors(counts: np.ndarray, floor: float = 1e-10) -> np.ndarray:
    """As in nnet-forward, a pdf whose prior is below `floor` is ruled out.

    A pdf that training never saw gets the commonest one's prior. Dividing by a tiny prior would
    favour it, and ruling it out would leave words that need it impossible to align.
    """
    priors = np.where(counts > 0, counts, counts.max()) / counts.sum(dtype=np.float64)
    return np.where(priors < floor, _RULED_OUT, np.log(priors)).astype(np.float32)


def read_counts(path: Path, num_pdfs: int) -> np.ndarray:
    """A file such as Kaldi's ali_train_pdf.counts."""
    with reading_object(path) as reader:
        counts = reader.vector()
    if (
        len(counts) != num_pdfs
        or not (np.isfinite(counts) & (counts >= 0)).all()
        or not any(counts)
    ):
        raise UserError(
            f"{path} must hold a frame count for each of the network's {num_pdfs} pdfs, and it has "
            f"{len(counts)} numbers. Make it with analyze-counts --counts-dim={num_pdfs}."
        )
    return counts
