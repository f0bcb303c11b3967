"""forward: a network's log-likelihoods as a table, in nnet-forward's place."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.logs import progress
from asrtrain.base.options import option
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.streams import parse_stream_flags
from asrtrain.loading import front_end
from asrtrain.loading.options import StreamOptions
from asrtrain.model.options import DeviceOptions
from asrtrain.model.priors import log_priors, read_counts
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from asrtrain.tables.specifiers import is_specifier
from asrtrain.tables.writing import TableWriter

if TYPE_CHECKING:
    from asrtrain.nnet.scorer import NetworkScorer

log = logging.getLogger(__name__)

# In training deviations. Normalised speech stays near 0, and raw filterbanks are past 3.
_RAW_OFFSET = 2.0


@dataclass(frozen=True)
class ForwardOptions:
    """The forward pass."""

    class_frame_counts: Path | None = option(
        None, "a vector of counts that gives the priors", unset="model"
    )
    prior_scale: float = option(1.0, "weight of the log priors; 0 gives log posteriors", at_least=0)
    prior_floor: float = option(1e-10, "a pdf with a lower prior is ruled out", at_least=0, below=1)
    no_softmax: bool = option(False, "start from logits, which differ by a constant in each frame")
    cmvn_applied: bool | None = option(
        None,
        "whether an rspecifier's features have been through apply-cmvn; if not, each utterance "
        "is normalised by itself",
        unset="auto",
    )
    hardware: DeviceOptions = DeviceOptions()
    streams: StreamOptions = StreamOptions()


@Step
def forward(exp: Path, data: str, wspecifier: str, options: ForwardOptions) -> None:
    """Write log-likelihoods, a row for each frame, as Kaldi's latgen-faster-mapped takes them.

    EXP         a directory that train-dnn or import-nnet1 wrote
    DATA        a data dir, or an rspecifier of features as nnet-forward would get them:
                after apply-cmvn with EXP/cmvn_opts
    WSPECIFIER  such as ark:loglikes.ark, or ark:- for a pipe
    """
    from asrtrain.nnet.device import choose_device
    from asrtrain.nnet.scorer import NetworkScorer

    streams = parse_stream_flags(options.streams.stream)
    scorer = NetworkScorer(exp, choose_device(options.hardware.device), streams)
    counts = scorer.counts
    if options.class_frame_counts is not None:
        counts = read_counts(options.class_frame_counts, scorer.num_pdfs)
    priors = options.prior_scale * log_priors(counts, options.prior_floor)
    if is_specifier(data):
        utterances = _from_table(scorer, data, options.cmvn_applied)
    else:
        features = FeatureSet(Path(data))
        keys = progress(features.keys, "Scoring", "utterances")
        utterances = ((key, scorer.inputs(features, key)) for key in keys)
    with TableWriter(wspecifier, MATRIX) as writer:
        for key, inputs in utterances:
            writer.write(key, scorer.outputs(inputs, key, not options.no_softmax) - priors)


def _from_table(
    scorer: "NetworkScorer", rspecifier: str, cmvn_applied: bool | None
) -> Iterator[tuple[str, np.ndarray]]:
    spec = scorer.spec
    dim_with_deltas = spec.feature_dim * (spec.front_end.delta_order + 1)
    key = None
    for key, matrix in read_table(rspecifier, MATRIX):
        if not len(matrix):
            log.warning("%s has no frames.", key)
            yield key, matrix
            continue
        if matrix.shape[1] == dim_with_deltas:
            matrix = matrix[:, : spec.feature_dim]  # add-deltas has run; ours are the same
        scorer.check_dim(matrix.shape[1], f"{rspecifier}: {key}")
        if cmvn_applied is None:
            cmvn_applied = not _looks_raw(scorer, matrix, rspecifier)
        if not cmvn_applied:
            matrix = front_end.normalise(matrix, spec.front_end, None)
        matrix = front_end.with_deltas(matrix, spec.front_end)
        yield key, scorer.streams(None).append_to(matrix, key, key)
    if key is None:
        raise UserError(f"{rspecifier} holds no features. Check the command that makes them.")


def _looks_raw(scorer: "NetworkScorer", matrix: np.ndarray, rspecifier: str) -> bool:
    dim = matrix.shape[1]
    shift, scale = (each[:dim].cpu().numpy() for each in (scorer.model.shift, scorer.model.scale))
    offset = np.abs((matrix.mean(axis=0) + shift) * scale).max()
    raw = scorer.spec.front_end.cmvn != "none" and offset > _RAW_OFFSET
    if raw:
        log.warning(
            "The features of %s look raw, so each utterance is normalised by itself. A data dir or "
            "apply-cmvn would use speakers' statistics. To prevent this, add --cmvn-applied.",
            rspecifier,
        )
    return bool(raw)
