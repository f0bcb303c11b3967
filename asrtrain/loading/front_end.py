"""From stored features to a network's input: CMVN, then deltas."""

import logging
from dataclasses import replace

import numpy as np

from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.transforms import add_deltas
from asrtrain.loading.options import PipelineOptions

log = logging.getLogger(__name__)

_SAMPLED_UTTERANCES = 50
_FEWEST_BINS = 8


def normalise(
    matrix: np.ndarray, options: PipelineOptions, speaker_stats: CmvnStats | None
) -> np.ndarray:
    """Without speaker statistics, the utterance's own serve."""
    if options.cmvn == "none":
        return matrix
    stats = CmvnStats.of(matrix) if speaker_stats is None else speaker_stats
    return stats.apply(matrix, options.norm_vars)


def speaker_stats(features: FeatureSet, key: str, options: PipelineOptions) -> CmvnStats | None:
    return features.speaker_stats(key) if options.cmvn == "speaker" else None


def with_deltas(matrix: np.ndarray, options: PipelineOptions) -> np.ndarray:
    return add_deltas(matrix, options.delta_order) if options.delta_order else matrix


def with_feature_kind(options: PipelineOptions, features: FeatureSet) -> PipelineOptions:
    """Settle `--feature-kind=auto`, from the data dir's record or else from the values."""
    if options.feature_kind is not None:
        return options
    if features.kind != "unknown":
        return replace(options, feature_kind="fbank" if features.kind == "fbank" else "other")
    options = replace(options, feature_kind="fbank" if _is_a_spectrum(features) else "other")
    log.info(
        "Going by their values, the features of %s are taken as --feature-kind=%s.",
        features.directory,
        options.feature_kind,
    )
    return options


def _is_a_spectrum(features: FeatureSet) -> bool:
    """Neighbouring bins of a filterbank all move together. MFCC, LDA and fMLLR undo just that."""
    sample = features.keys[:: max(1, len(features.keys) // _SAMPLED_UTTERANCES)]
    frames = np.concatenate([features.read(key)[:1000] for key in sample]).astype(np.float64)
    if features.dim < _FEWEST_BINS or not frames.std(axis=0).all():
        return False
    return bool(np.diagonal(np.corrcoef(frames.T), offset=1).min() > 0.5)
