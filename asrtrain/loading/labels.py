"""Frame targets: a pdf for each frame, or a few pdfs with weights."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import fingerprint
from asrtrain.features.feature_set import KALDI_FRAME_SHIFT, FeatureSet, read_frame_shift
from asrtrain.features.streams import MAX_FRAME_GAP
from asrtrain.features.transforms import resample, steps_in
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.tables.array_store import ArrayStore
from asrtrain.tables.codecs import INT_VECTOR_OR_POSTERIOR, VECTOR, Posterior
from asrtrain.tables.reading import read_table

log = logging.getLogger(__name__)

MAX_PDFS = 1_000_000


class Targets(NamedTuple):
    """Both [frames, pdfs for each frame]. A frame with fewer pdfs is filled up with zeros."""

    pdfs: np.ndarray
    weights: np.ndarray


class Labels:
    """The targets of an alignment dir or an rspecifier, times any frame weights."""

    def __init__(self, source: str, frame_weights: str | None, num_pdfs: int | None) -> None:
        self.source = source
        self.alignment_dir = _as_alignment_dir(source)
        self.width = 1
        self._pdfs = ArrayStore(np.int32)
        self._posteriors = ArrayStore(np.float32)
        self._frame_weights = ArrayStore(np.float32)
        self._weighted = frame_weights is not None
        self._has_zero = False
        self.per_frame = 1.0  # how many labels there are for each frame of the features

        entries: Iterable[tuple[str, np.ndarray | Posterior]]
        if self.alignment_dir is None:
            entries = read_table(source, INT_VECTOR_OR_POSTERIOR)
        else:
            entries = self.alignment_dir.pdfs()
            num_pdfs = self._check_num_pdfs(self.alignment_dir, num_pdfs)
        largest = max((self._add(key, value, num_pdfs) for key, value in entries), default=-1)
        if largest < 0:
            raise UserError(f"{source} holds no labels. Check the step that made it.")
        if self.alignment_dir is None and not self._has_zero:
            log.warning(
                "%s never has the id 0, so it may hold transition ids and not pdf ids. If so, name "
                "its alignment dir instead, or pass it through ali-to-pdf.",
                source,
            )
        self.num_pdfs = num_pdfs or largest + 1
        for key, weights in read_table(frame_weights, VECTOR) if frame_weights else ():
            self._frame_weights.add(key, _checked_weights(weights, f"{frame_weights}: {key}"))

    @property
    def fingerprint(self) -> str:
        stores = (self._pdfs, self._posteriors, self._frame_weights)
        tree = self.alignment_dir.path / "tree" if self.alignment_dir else ""
        return fingerprint(str(self.num_pdfs), tree, *(store.fingerprint for store in stores))

    def resample_to(self, data: FeatureSet) -> None:
        """Labels whose frame shift is not on record have that of the features, or else Kaldi's."""
        shift = self.alignment_dir and read_frame_shift(self.alignment_dir.path)

        def fitting(shift: float, most: int = MAX_FRAME_GAP) -> int:
            ratio, labelled = shift / data.frame_shift, filter(self._pdfs.__contains__, data.keys)
            gaps = (self._pdfs.shape(key)[0] * ratio - data.num_frames[key] for key in labelled)
            return sum(abs(gap) <= most for gap in gaps)

        if 2 * fitting(data.frame_shift, 0) > len(data.keys):
            return  # a label for each frame already: either side's shift may have been a guess
        shift = shift or max(data.frame_shift, KALDI_FRAME_SHIFT, key=fitting)
        self.per_frame = round(data.frame_shift / shift, 8)
        if self.per_frame != 1:
            times = 1000 * shift, 1000 * data.frame_shift
            log.info("The labels are resampled from %.4g ms to the features' %.4g ms.", *times)

    def lengths(self, key: str) -> dict[str, int | None]:
        """The number of frames in each table that an utterance needs, or None if it is absent."""
        stores = {"labels": self._pdfs}
        if self._weighted:
            stores["frame weights"] = self._frame_weights
        return {
            name: steps_in(store.shape(key)[0], self.per_frame) if key in store else None
            for name, store in stores.items()
        }

    def read(self, key: str, frames: int) -> Targets:
        def rows(store: ArrayStore) -> np.ndarray:
            return resample(store.read(key), self.per_frame, frames)

        pdfs, soft = rows(self._pdfs), key in self._posteriors
        weights = rows(self._posteriors) if soft else np.ones(pdfs.shape, np.float32)
        if self._weighted:
            weights = weights * rows(self._frame_weights)[:, None]
        if missing := self.width - pdfs.shape[1]:
            pdfs, weights = (np.pad(part, ((0, 0), (0, missing))) for part in (pdfs, weights))
        return Targets(pdfs, weights)

    def _add(self, key: str, value: np.ndarray | Posterior, num_pdfs: int | None) -> int:
        """Store an utterance's targets, and return its largest pdf id."""
        place = f"{self.source}: {key}"
        if key in self._pdfs:
            raise UserError(f"{place} comes twice. Remove one of the two.")
        if isinstance(value, Posterior):
            pdfs, weights = _as_targets(value)
            self._posteriors.add(key, _checked_weights(weights, place))
            self.width = max(self.width, pdfs.shape[1])
        else:
            pdfs = value[:, None]
        limit = num_pdfs or MAX_PDFS
        if len(wrong := pdfs[(pdfs < 0) | (pdfs >= limit)]):
            raise UserError(
                f"{place} has the id {wrong[0]}, but pdf ids run from 0 to {limit - 1}. "
                "If these are transition ids, name their alignment dir instead."
            )
        self._pdfs.add(key, pdfs)
        self._has_zero |= 0 in (value.ids if isinstance(value, Posterior) else value)
        return int(pdfs.max(initial=-1))

    @staticmethod
    def _check_num_pdfs(alignments: AlignmentDir, expected: int | None) -> int:
        found = alignments.transitions.num_pdfs
        if expected not in (None, found):
            raise UserError(
                f"The model in {alignments.path} has {found} pdfs, not {expected}. "
                "Use alignments from the network's own tree, and leave out --num-pdfs."
            )
        return found


def _as_alignment_dir(source: str) -> AlignmentDir | None:
    if Path(source).is_dir():
        return AlignmentDir(Path(source))
    if ":" not in source:
        raise UserError(
            f"{source} is not a directory. Name an alignment dir, "
            "or an rspecifier of pdf ids such as ark:pdfs.ark."
        )
    return None


def _as_targets(posterior: Posterior) -> Targets:
    counts = np.diff(posterior.offsets)
    used = np.arange(counts.max(initial=1)) < counts[:, None]
    targets = Targets(np.zeros(used.shape, np.int32), np.zeros(used.shape, np.float32))
    targets.pdfs[used], targets.weights[used] = posterior.ids, posterior.weights
    return targets


def _checked_weights(weights: np.ndarray, place: str) -> np.ndarray:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError(f"{place} has a weight that is negative, NaN or infinite. Correct it.")
    return weights
