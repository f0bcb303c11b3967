"""Aligning a corpus: its transcribed utterances, their shards, and the report on how it went."""

import functools
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import write_json, write_lines
from asrtrain.base.options import option
from asrtrain.base.outputs import fingerprint
from asrtrain.decoder.aligner import AlignmentOptions, Fit
from asrtrain.features.feature_set import FeatureSet
from asrtrain.jobs.arrays import run_jobs, split_evenly
from asrtrain.jobs.options import JobOptions
from asrtrain.lang.lang_dir import LangDir

log = logging.getLogger(__name__)

# What an alignment dir may hold, with the files of its model.
ALIGNMENT_FILES = (
    *("ali.*.gz", "num_jobs", "frame_shift", "fit.json", "failed.txt"),
    *("final.mdl", "tree", "phones.txt", "front_end.json", "tokens.txt", "ctc.json"),
    "chain.json",
)
_FIT_VERSION = 1
_SHARD_FRAMES = 40_000
_MAX_SHARDS = 128


@dataclass(frozen=True)
class CorpusAlignmentOptions:
    """Alignment."""

    search: AlignmentOptions = AlignmentOptions()
    max_failed: float = option(
        0.2, "the share of utterances that may fail to align", at_least=0, at_most=1
    )
    jobs: JobOptions = JobOptions()


class Shard(NamedTuple):
    """The utterances of one ali.N.gz."""

    number: int
    keys: list[str]


class Speech:
    """What is aligned: data dirs and a lang dir. `keys` have both features and a transcript."""

    def __init__(self, data_dirs: Sequence[Path], lang_dir: Path) -> None:
        self.lang, self.data = LangDir.load(lang_dir), FeatureSet(*data_dirs)
        transcribed = self.data.transcripts.keys()
        self.keys = sorted(transcribed & self.data.keys)
        self.left_out = {
            key: f"no transcript in {self.data.directory_of(key) / 'text'}"
            for key in self.data.keys - transcribed
        } | dict.fromkeys(transcribed - set(self.keys), f"no features in {self.data}")
        self.left_out = dict(sorted(self.left_out.items()))
        # What a job needs to open the same speech.
        self.location = [lang_dir, *data_dirs]

    def word_ids(self, key: str) -> list[int]:
        return self.lang.word_ids(self.data.transcripts[key])

    def hours(self, keys: Sequence[str]) -> float:
        return sum(self.data.num_frames[key] for key in keys) * self.data.frame_shift / 3600

    def inputs(self) -> dict[str, Path | str]:
        """What alignments depend on, besides the model."""
        return {
            "the features": fingerprint(*self.data.fingerprints),
            "the text": fingerprint(*(directory / "text" for directory in self.data.directories)),
            "the lang dir": self.lang.fingerprint,
        }

    def shards(self, keys: Sequence[str]) -> list[Shard]:
        """Parts fixed by the data alone, so that no sum or file depends on the number of jobs."""
        frames = [self.data.num_frames[key] for key in keys]
        count = 2 ** math.ceil(math.log2(max(2, sum(frames) / _SHARD_FRAMES)))
        parts = split_evenly(keys, min(count, _MAX_SHARDS), frames)
        return [Shard(number, part) for number, part in enumerate(parts, 1)]

    def check_vocabulary(self) -> None:
        counts = Counter(word for key in self.keys for word in self.data.transcripts[key])
        unknown = [word for word, _ in counts.most_common() if self.lang.find(word) is None]
        if not unknown:
            return
        missed, total = sum(counts[word] for word in unknown), counts.total()
        fault = (
            f"{self.lang.path} cannot pronounce {missed} of the {total} words in the transcripts "
            f"({first_few(unknown)})"
        )
        if missed == total:
            raise UserError(f"{fault}. Run prepare-lang on this data.")
        log.warning("%s. They are aligned as the unknown word.", fault)


@functools.lru_cache(maxsize=1)
def open_speech(lang: str, *data: str) -> Speech:
    """The speech at a `location`. Jobs that are threads share their caller's."""
    return Speech([Path(path) for path in data], Path(lang))


@contextmanager
def using_speech(data_dirs: Sequence[Path], lang_dir: Path) -> Iterator[Speech]:
    """With one BLAS thread, as in a job, so that no sum depends on the number of cores."""
    try:
        with threadpool_limits(1, user_api="blas"):
            yield open_speech(*map(str, [lang_dir, *data_dirs]))
    finally:
        open_speech.cache_clear()


@dataclass
class AlignmentReport:
    """Each utterance's fit, or the reason why it has no alignment."""

    fits: dict[str, Fit] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, record: Mapping[str, Any]) -> None:
        """Take in `vars(report)` after it has been through JSON."""
        self.fits.update((key, Fit(*fit)) for key, fit in record["fits"].items())
        self.failures.update(record["failures"])

    def finish(self, directory: Path, num_shards: int, max_failed: float) -> None:
        """Write the report, and num_jobs to mark the dir as whole unless too much has failed."""
        failed = directory / "failed.txt"
        write_json(directory / "fit.json", "alignment report", _FIT_VERSION, vars(self))
        write_lines(failed, (f"{key} {reason}" for key, reason in sorted(self.failures.items())))
        total = len(self.fits) + len(self.failures)
        if not self.fits or len(self.failures) > max_failed * total:
            raise UserError(
                f"{self._describe_failures(total)} {failed} lists them. Check that the transcripts "
                "match the audio, or raise --retry-beam or --max-failed."
            )
        write_lines(directory / "num_jobs", [str(num_shards)])
        log.info("Aligned %d of %d utterances into %s.", len(self.fits), total, directory)
        if self.failures:
            log.warning("%s %s lists them.", self._describe_failures(total), failed)

    def _describe_failures(self, total: int) -> str:
        key, reason = min(self.failures.items())
        return (
            f"{len(self.failures)} of {total} utterances could not be aligned, "
            f"such as {key} ({reason})."
        )


def run_shards(
    worker: Callable[..., dict[str, Any]],
    speech: Speech,
    shards: Sequence[Shard],
    arguments: Mapping[str, Any],
    jobs: JobOptions,
    log_path: Path,
) -> AlignmentReport:
    """Run `worker(location, shards, **arguments)`, which returns `vars(report)`, as jobs."""
    groups = split_evenly(shards, jobs.count(len(shards)))
    work = [{"location": speech.location, "shards": group, **arguments} for group in groups]
    report = AlignmentReport(failures=dict(speech.left_out))
    for record in run_jobs(worker, work, jobs, log_path.parent, log_path.name):
        report.add(record)
    return report
