"""From features to a scorer's input, the same in training and in inference."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.streams import Streams
from asrtrain.features.transforms import add_deltas

log = logging.getLogger(__name__)

_SAMPLED_UTTERANCES = 50
_FEWEST_BINS = 8

Transform = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class InputPipeline:
    """CMVN, then a GMM's projection, then deltas, with the streams' columns last.

    `streams` maps each name to its dimension.
    """

    features: FeatureType
    options: PipelineOptions
    streams: dict[str, int] = field(default_factory=dict)
    projection: np.ndarray | None = None

    @classmethod
    def for_data(cls, data: FeatureSet, options: PipelineOptions, streams: Streams) -> Self:
        """Settles `--feature-kind=auto`, from the data dir's record or else from the values."""
        if options.feature_kind is None:
            unknown = data.type.kind == "unknown"
            is_fbank = _is_a_spectrum(data) if unknown else data.type.kind == "fbank"
            options = replace(options, feature_kind="fbank" if is_fbank else "other")
            if unknown:
                log.info(
                    "Going by their values, the features of %s are taken as --feature-kind=%s.",
                    data, options.feature_kind,
                )  # fmt: skip
        return cls(data.type, options, streams.dims)

    @property
    def static_dim(self) -> int:
        return self.features.dim if self.projection is None else self.projection.shape[1]

    @property
    def dim(self) -> int:
        return self.static_dim * (self.options.delta_order + 1) + sum(self.streams.values())

    def read(
        self,
        data: FeatureSet,
        key: str,
        streams: Streams | None = None,
        own_stats: bool = False,
        augment: Transform | None = None,
        corrupt: Transform | None = None,
    ) -> np.ndarray:
        """The inputs of a data dir's utterance. With `own_stats` it is taken as a lone file is.

        `corrupt` changes the stored features, as if the speaker's others had been changed alike.
        """
        features = data.read(key)
        if not len(features):
            return np.zeros((0, self.dim), np.float32)
        if corrupt and (corrupted := corrupt(features)) is not features:
            moved = (corrupted - features).mean(axis=0) if self.options.cmvn != "none" else 0
            features = corrupted - moved
        by_speaker = self.options.cmvn == "speaker" and not own_stats
        normalised = self.normalise(features, data.speaker_stats(key) if by_speaker else None)
        extra = streams.columns(key, data.speaker_of(key), len(features)) if streams else []
        return self.expand(normalised, *extra, augment=augment)

    def normalise(self, features: np.ndarray, stats: CmvnStats | None = None) -> np.ndarray:
        """CMVN, by default with the statistics of these frames alone."""
        if self.options.cmvn == "none":
            return features
        return (stats or CmvnStats.of(features)).apply(features, self.options.norm_vars)

    def expand(
        self, normalised: np.ndarray, *streams: np.ndarray, augment: Transform | None = None
    ) -> np.ndarray:
        """All that follows CMVN. `augment` sees the statics and the streams, before deltas."""
        inputs = normalised if self.projection is None else normalised @ self.projection
        inputs = np.hstack([inputs, *streams]) if streams else inputs
        inputs = augment(inputs) if augment else inputs
        if not self.options.delta_order:
            return inputs
        with_deltas = add_deltas(inputs[:, : self.static_dim], self.options.delta_order)
        return np.hstack([with_deltas, inputs[:, self.static_dim :]]) if streams else with_deltas


def _is_a_spectrum(data: FeatureSet) -> bool:
    """Neighbouring bins of a filterbank all move together. MFCC, LDA and fMLLR undo just that."""
    sample = data.keys[:: max(1, len(data.keys) // _SAMPLED_UTTERANCES)]
    frames = np.concatenate([data.read(key)[:1000] for key in sample]).astype(np.float64)
    if data.type.dim < _FEWEST_BINS or not frames.std(axis=0).all():
        return False
    return bool(np.diagonal(np.corrcoef(frames.T), offset=1).min() > 0.5)
