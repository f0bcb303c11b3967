"""The training and the held-out utterances of a run, opened alike."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.errors import first_few
from asrtrain.base.files import write_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.options import PipelineOptions, StreamOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.features.streams import Streams, parse_stream_flags
from asrtrain.loading.examples import Examples, Fault
from asrtrain.loading.labels import Labels

log = logging.getLogger(__name__)


class TrainAndCv(NamedTuple):
    train: Examples
    cv: Examples | None

    @classmethod
    def of(
        cls,
        sets: Sequence[FeatureSet],
        options: PipelineOptions,
        flags: StreamOptions,
        labels: Labels | None = None,
        faults: tuple[Fault | None, Fault | None] = (None, None),
    ) -> "TrainAndCv":
        """`sets` come from `open_sets`, and `faults` has one for each."""
        streams = Streams(parse_stream_flags(flags.stream))
        pipeline = InputPipeline.for_data(sets[0], options, streams)
        train = Examples(sets[0], pipeline, streams, labels, faults[0])
        if len(sets) == 1:
            return cls(train, None)
        cv = Examples(sets[1], pipeline, streams, labels, faults[1])
        if seen := sorted(set(cv.keys) & set(train.keys)):
            log.warning("%s is not held out: training also has %s.", cv.data, first_few(seen))
        return cls(train, cv)

    @property
    def fingerprints(self) -> dict[str, str]:
        return {
            "the training data": fingerprint(*self.train.data.fingerprints),
            "the held-out data": fingerprint(*self.cv.data.fingerprints) if self.cv else "none",
            "the streams": self.train.streams.fingerprint,
        }

    def write_skipped(self, exp: Path) -> None:
        skipped = self.train.skipped | (self.cv.skipped if self.cv else {})
        write_lines(exp / "skipped.txt", (f"{key} {reason}" for key, reason in skipped.items()))


def open_sets(train_dirs: Sequence[Path], cv_dir: Path | None) -> list[FeatureSet]:
    """The training set, and any held-out one."""
    sets = [FeatureSet(*train_dirs), *([FeatureSet(cv_dir)] if cv_dir else [])]
    sets[0].check_alike(sets[-1].type, sets[-1])
    return sets
