"""forward: a network's log-likelihoods as a table, in nnet-forward's place."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError, naming
from asrtrain.base.logs import progress
from asrtrain.base.options import auto, option
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import StreamOptions
from asrtrain.features.streams import parse_stream_flags
from asrtrain.features.transforms import resample, steps_in
from asrtrain.model.model import Model
from asrtrain.model.options import DeviceOptions
from asrtrain.model.scorer import log_priors, read_counts
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from asrtrain.tables.specifiers import is_specifier
from asrtrain.tables.writing import TableWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ForwardOptions:
    """The forward pass."""

    class_frame_counts: Path | None = option(
        None, "a vector of counts that gives the priors", unset="model"
    )
    prior_scale: float = option(1.0, "weight of the log priors; 0 gives log posteriors", at_least=0)
    prior_floor: float = option(1e-10, "a pdf with a lower prior is ruled out", at_least=0, below=1)
    no_softmax: bool = option(False, "start from logits, which differ by a constant in each frame")
    cmvn_applied: bool | None = auto(
        "whether an rspecifier's features have been through apply-cmvn; if not, each utterance "
        "is normalised by itself"
    )
    hardware: DeviceOptions = DeviceOptions()
    streams: StreamOptions = StreamOptions()


@Step
def forward(exp: Path, data: str, wspecifier: str, options: ForwardOptions) -> None:
    """Write log-likelihoods, a row for each frame, as Kaldi's latgen-faster-mapped takes them.

    A chain model gives a row for each of its steps.

    EXP         a model folder, or the directory of a network or a GMM
    DATA        a data dir, or an rspecifier of features as nnet-forward would get them:
                after apply-cmvn with EXP/cmvn_opts
    WSPECIFIER  such as ark:loglikes.ark, or ark:- for a pipe
    """
    model = Model.load(exp, options.hardware.device, parse_stream_flags(options.streams.stream))
    counts = model.scorer.counts
    if options.class_frame_counts is not None:
        counts = read_counts(options.class_frame_counts, model.scorer.num_outputs)
    priors = (
        0.0 if counts is None else options.prior_scale * log_priors(counts, options.prior_floor)
    )
    if (ratio := 1 / model.spec.frames_per_label) >= 2:
        log.info(
            "The HMMs run %g times as fast. For Kaldi, use subsample-feats --n=-%g.", ratio, ratio
        )
    if is_specifier(data):
        utterances = _from_table(model, data, options.cmvn_applied)
    else:
        features = FeatureSet(Path(data))
        model.check_features(features.type, features)
        keys = progress(features.keys, "Scoring", "utterances")
        utterances = ((key, model.inputs(features, key)) for key in keys)
    with TableWriter(wspecifier, MATRIX) as writer:
        for key, inputs in utterances:
            with naming(key):
                rows = model.log_likelihoods(inputs, priors, not options.no_softmax)
            count = steps_in(len(inputs), stride := model.frames_per_table_row)
            writer.write(key, resample(rows, stride / model.spec.subsampling, count))


def _from_table(
    model: Model, rspecifier: str, cmvn_applied: bool | None
) -> Iterator[tuple[str, np.ndarray]]:
    pipeline, key = model.pipeline, None
    dim = pipeline.features.dim
    for key, matrix in read_table(rspecifier, MATRIX):
        if not len(matrix):
            log.warning("%s has no frames.", key)
            yield key, matrix
            continue
        if matrix.shape[1] == dim * (pipeline.options.delta_order + 1):
            matrix = matrix[:, :dim]  # add-deltas has run; ours are the same
        model.check_features(FeatureType(matrix.shape[1]), f"{rspecifier}: {key}")
        if cmvn_applied is None:
            cmvn_applied = pipeline.options.cmvn == "none" or not model.scorer.looks_raw(matrix)
            if not cmvn_applied:
                log.warning(
                    "The features of %s look raw, so each utterance is normalised by itself. A "
                    "data dir or apply-cmvn would use speakers' statistics. To prevent this, add "
                    "--cmvn-applied.",
                    rspecifier,
                )
        streams = model.streams(None).columns(key, key, len(matrix))
        yield key, pipeline.expand(matrix if cmvn_applied else pipeline.normalise(matrix), *streams)
    if key is None:
        raise UserError(f"{rspecifier} holds no features. Check the command that makes them.")
