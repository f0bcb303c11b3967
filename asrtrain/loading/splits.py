"""The training and the held-out utterances of a run, opened alike."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.errors import first_few
from asrtrain.base.files import write_lines
from asrtrain.features.streams import Streams, parse_stream_flags
from asrtrain.loading.examples import Examples, Fault, open_shards
from asrtrain.loading.front_end import with_feature_kind
from asrtrain.loading.labels import Labels
from asrtrain.loading.options import PipelineOptions, StreamOptions

log = logging.getLogger(__name__)


class Split(NamedTuple):
    train: Examples
    cv: Examples | None

    @property
    def fingerprints(self) -> dict[str, str]:
        return {
            "the training data": self.train.fingerprint,
            "the held-out data": self.cv.fingerprint if self.cv else "none",
            "the streams": self.train.streams.fingerprint,
        }

    def write_skipped(self, exp: Path) -> None:
        skipped = self.train.skipped | (self.cv.skipped if self.cv else {})
        write_lines(exp / "skipped.txt", (f"{key} {reason}" for key, reason in skipped.items()))


class SpeechData:
    """The data dirs and the streams, before a task has said which utterances it can use."""

    def __init__(
        self, train: Sequence[Path], cv: Path | None, options: PipelineOptions, flags: StreamOptions
    ) -> None:
        self.shards = open_shards([*train, *([cv] if cv else [])])
        self.front_end = with_feature_kind(options, self.shards[0])
        self.streams = Streams(parse_stream_flags(flags.stream))
        self._train, self._cv = self.shards[: len(train)], self.shards[len(train) :]

    def split(
        self,
        labels: Labels | None = None,
        train_fault: Fault | None = None,
        cv_fault: Fault | None = None,
    ) -> Split:
        train = Examples(self._train, self.front_end, self.streams, labels, train_fault)
        if not self._cv:
            return Split(train, None)
        cv = Examples(self._cv, self.front_end, self.streams, labels, cv_fault)
        if seen := sorted(set(cv.keys) & set(train.keys)):
            log.warning("%s is not held out: training also has %s.", cv.name, first_few(seen))
        return Split(train, cv)
