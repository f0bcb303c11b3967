"""The utterances that a network trains or is validated on, checked before it starts."""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.pipeline import InputPipeline
from asrtrain.features.streams import MAX_FRAME_GAP, Streams
from asrtrain.loading import augment
from asrtrain.loading.labels import Labels, Targets
from asrtrain.loading.options import AugmentOptions
from asrtrain.loading.rooms import Rooms

log = logging.getLogger(__name__)

MAX_SKIPPED_FRACTION = 0.25
_SAMPLED_UTTERANCES = 1000

Fault = Callable[[str, int], str | None]


class Augmentation(NamedTuple):
    """How to augment one utterance. `deferred` leaves that to the device, where it can be."""

    options: AugmentOptions
    new_length: int
    rng: np.random.Generator
    deferred: bool


class Example(NamedTuple):
    """An utterance, with any SpecAugment that is left for the device to apply."""

    inputs: np.ndarray
    targets: Targets | None
    augment_params: augment.SpecAugmentParams | None = None


class Examples:
    """The usable utterances of a feature set, by number.

    `fault` takes an utterance's key and its frames, and tells why it must be skipped, if so.
    """

    def __init__(
        self,
        data: FeatureSet,
        pipeline: InputPipeline,
        streams: Streams,
        labels: Labels | None,
        fault: Fault | None = None,
    ) -> None:
        self.data, self.pipeline, self.streams, self.labels = data, pipeline, streams, labels
        self.dim = pipeline.dim
        self.rooms: Rooms | None = None  # a task may set these, for augmentation
        self.skipped: dict[str, str] = {}
        usable = {key: self._usable_frames(key) for key in data.keys}
        if fault is not None:
            self.skipped |= {key: why for key in usable if (why := fault(key, usable[key]))}
        self.keys = [key for key in usable if key not in self.skipped]
        self.lengths = np.array([usable[key] for key in self.keys], np.int64)
        self.frames = int(self.lengths.sum())
        self._report_skipped()

    def read(self, number: int, augmenting: Augmentation | None = None) -> Example:
        key, frames = self.keys[number], int(self.lengths[number])
        targets = self.labels.read(key, frames) if self.labels else None
        read, options = (
            partial(self.pipeline.read, self.data, key, self.streams),
            self.pipeline.options,
        )
        if augmenting is None:
            return Example(read(augment=lambda inputs: inputs[:frames]), targets)
        own_stats = augmenting.rng.random() < augmenting.options.utterance_cmvn
        if self.rooms is not None:
            read = partial(read, corrupt=partial(self.rooms, rng=augmenting.rng))
        shape, spectral = (frames, self.pipeline.static_dim), options.feature_kind == "fbank"
        params = augment.draw(
            shape,
            augmenting.new_length,
            augmenting.options,
            augmenting.rng,
            spectral,
            self.data.frame_shift,
        )
        if targets is not None:
            origins = np.rint(params.frames).astype(np.intp)
            targets = Targets(targets.pdfs[origins], targets.weights[origins])
        if augmenting.deferred and not options.delta_order:
            return Example(read(own_stats, lambda inputs: inputs[:frames]), targets, params)
        return Example(
            read(own_stats, lambda inputs: augment.spec_augment(inputs, params)), targets
        )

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

    def _usable_frames(self, key: str) -> int:
        """The frames that every table has for an utterance. Notes why, if it must be skipped."""
        frames = usable = self.data.num_frames[key]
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
            self.streams.check(key, self.data.speaker_of(key), frames)
        return usable

    def _report_skipped(self) -> None:
        total = len(self.data.keys)
        trimmed = sum(
            frames < self.data.num_frames[key]
            for key, frames in zip(self.keys, self.lengths, strict=True)
        )
        if trimmed:
            log.info("%s: trimmed %s to the labels.", self.data, counted(trimmed, "utterance"))
        if not self.skipped:
            return
        reasons = first_few([f"{key} ({why})" for key, why in self.skipped.items()], limit=10)
        summary = f"{self.data}: {len(self.skipped)} of {total} utterances"
        if len(self.skipped) > MAX_SKIPPED_FRACTION * total:
            cure = "Align these very features, the held-out ones too" if self.labels else "Fix it"
            raise UserError(
                f"{summary} cannot be used: {reasons}. {cure}, or remove those utterances."
            )
        log.warning("%s are skipped: %s.", summary, reasons)
