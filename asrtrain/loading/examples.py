"""The utterances that a network trains or is validated on, checked before it starts."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.outputs import fingerprint
from asrtrain.base.wording import counted
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.streams import MAX_FRAME_GAP, Streams
from asrtrain.loading import augment, front_end
from asrtrain.loading.labels import Labels, Targets
from asrtrain.loading.options import AugmentOptions, PipelineOptions

log = logging.getLogger(__name__)

MAX_SKIPPED_FRACTION = 0.25
_SAMPLED_UTTERANCES = 1000

Fault = Callable[[str, int], str | None]


class Change(NamedTuple):
    """How to augment one utterance. `deferred` leaves that to the device, where it can be."""

    options: AugmentOptions
    new_length: int
    rng: np.random.Generator
    deferred: bool


class Example(NamedTuple):
    """An utterance, with any distortion that its inputs have yet to undergo."""

    inputs: np.ndarray
    targets: Targets | None
    distortion: augment.SpecAugmentParams | None = None


class Examples:
    """Utterances from one or more data dirs, by number. Only their index is held in memory.

    `fault` takes an utterance's key and its frames, and tells why it must be skipped, if so.
    """

    def __init__(
        self,
        shards: Sequence[FeatureSet],
        options: PipelineOptions,
        streams: Streams,
        labels: Labels | None,
        fault: Fault | None = None,
    ) -> None:
        self.options, self.streams, self.labels = options, streams, labels
        self.name = ", ".join(str(shard.directory) for shard in shards)
        self.feature_dim = shards[0].dim
        self.dim = self.feature_dim * (options.delta_order + 1) + sum(streams.dims.values())
        self.fingerprint = fingerprint(*(shard.fingerprint for shard in shards))
        self.skipped: dict[str, str] = {}
        self._shard_of = _index(shards)
        usable = {key: self._usable_frames(key) for key in self._shard_of}
        if fault is not None:
            self.skipped |= {key: why for key in usable if (why := fault(key, usable[key]))}
        self.keys = [key for key in usable if key not in self.skipped]
        self.lengths = np.array([usable[key] for key in self.keys], np.int64)
        self.frames = int(self.lengths.sum())
        self._report_skipped()

    def read(self, number: int, change: Change | None = None) -> Example:
        key, frames = self.keys[number], int(self.lengths[number])
        shard = self._shard_of[key]
        matrix = shard.read(key)
        alone = change is not None and change.rng.random() < change.options.utterance_cmvn
        stats = None if alone else front_end.speaker_stats(shard, key, self.options)
        matrix = front_end.normalise(matrix, self.options, stats)
        inputs = self.streams.append_to(matrix, key, shard.speaker_of(key))[:frames]
        targets = self.labels.read(key, frames) if self.labels else None
        if change is None:
            return Example(self._with_deltas(inputs), targets)
        shape, spectral = (frames, self.feature_dim), self.options.feature_kind == "fbank"
        distortion = augment.draw(shape, change.new_length, change.options, change.rng, spectral)
        if targets is not None:
            origins = np.rint(distortion.frames).astype(np.intp)
            targets = Targets(targets.pdfs[origins], targets.weights[origins])
        if change.deferred and not self.options.delta_order:
            return Example(inputs, targets, distortion)
        return Example(self._with_deltas(augment.spec_augment(inputs, distortion)), targets)

    def mean_and_deviation(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each input column, over an even sample of the utterances."""
        frames, sums, squares = 0, np.zeros(self.dim), np.zeros(self.dim)
        for number in range(0, len(self.keys), max(1, len(self.keys) // _SAMPLED_UTTERANCES)):
            inputs = self.read(number).inputs.astype(np.float64)
            frames += len(inputs)
            sums += inputs.sum(axis=0)
            squares += np.square(inputs).sum(axis=0)
        mean = sums / frames
        variance = squares / frames - mean**2
        return mean, np.sqrt(np.where(variance > 1e-10, variance, 1))

    def pdf_counts(self) -> np.ndarray:
        assert self.labels is not None
        counts = np.zeros(self.labels.num_pdfs)
        for key, frames in zip(self.keys, self.lengths, strict=True):
            np.add.at(counts, *self.labels.read(key, frames))
        return counts

    def _with_deltas(self, inputs: np.ndarray) -> np.ndarray:
        if not self.options.delta_order:
            return inputs
        matrix, extra = np.hsplit(inputs, [self.feature_dim])
        return np.hstack([front_end.with_deltas(matrix, self.options), extra])

    def _usable_frames(self, key: str) -> int:
        """The frames that every table has for an utterance. Notes why, if it must be skipped."""
        shard = self._shard_of[key]
        frames = usable = shard.num_frames[key]
        for table, length in self.labels.lengths(key).items() if self.labels else ():
            if length is None:
                self.skipped[key] = f"no {table}"
            elif abs(length - frames) > MAX_FRAME_GAP:
                self.skipped[key] = f"{frames} frames but {length} {table}"
            else:
                usable = min(usable, length)
        if usable == 0:
            self.skipped[key] = "no frames"
        if key not in self.skipped:
            self.streams.check(key, shard.speaker_of(key), frames)
        return usable

    def _report_skipped(self) -> None:
        total = len(self._shard_of)
        trimmed = sum(
            frames < self._shard_of[key].num_frames[key]
            for key, frames in zip(self.keys, self.lengths, strict=True)
        )
        if trimmed:
            log.info("%s: trimmed %s to the labels.", self.name, counted(trimmed, "utterance"))
        if not self.skipped:
            return
        reasons = first_few([f"{key} ({why})" for key, why in self.skipped.items()], limit=10)
        summary = f"{self.name}: {len(self.skipped)} of {total} utterances"
        if len(self.skipped) > MAX_SKIPPED_FRACTION * total:
            cure = "Align these very features, the held-out ones too" if self.labels else "Fix it"
            raise UserError(
                f"{summary} cannot be used: {reasons}. {cure}, or remove those utterances."
            )
        log.warning("%s are skipped: %s.", summary, reasons)


def open_shards(directories: Sequence[Path]) -> list[FeatureSet]:
    """Data dirs that one network is to read, so their features must be alike."""
    first, *others = shards = [FeatureSet(directory) for directory in directories]
    for other in others:
        if other.dim != first.dim:
            raise UserError(
                f"{other.directory} has features of {other.dim} dimensions, and {first.directory} "
                f"of {first.dim}. Make them with the same options."
            )
    return shards


def _index(shards: Sequence[FeatureSet]) -> dict[str, FeatureSet]:
    shard_of: dict[str, FeatureSet] = {}
    for shard in shards:
        for key in shard.keys:
            if key in shard_of:
                raise UserError(
                    f"{key} is in both {shard_of[key].directory} and {shard.directory}. "
                    "Give each utterance its own id, and name each data dir once."
                )
            shard_of[key] = shard
    return shard_of
